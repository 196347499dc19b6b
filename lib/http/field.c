#include "http/field.h"

#include "base/url.h"

char field_take(struct field *field)
{
    if (field->coding != CODING_NONE)
        return url_take(&field->text, field->coding == CODING_FORM);
    field->text.length--;
    return *field->text.start++;
}

static bool are_equal(struct field a, struct field b)
{
    while (a.text.length > 0 && b.text.length > 0) {
        if (field_take(&a) != field_take(&b))
            return false;
    }
    return a.text.length == b.text.length;
}

struct search {
    struct field found;
    bool is_found;
    bool has_conflict;
};

static void add_value(struct search *search, struct span value)
{
    struct field field = {value, search->found.coding};

    search->has_conflict |= search->is_found && !are_equal(search->found, field);
    search->is_found = true;
    search->found = field;
}

static void search_cookies(struct search *search, struct span line, const char *name)
{
    while (line.length > 0) {
        struct span value = span_cut(&line, ';');
        struct field key = {span_trim(span_cut(&value, '=')), CODING_NONE};

        if (are_equal(key, (struct field){span_of(name), CODING_NONE}))
            add_value(search, span_unquoted(span_trim(value)));
    }
}

static void search_query(struct search *search, struct span query, const char *name)
{
    while (query.length > 0) {
        struct span value = span_cut(&query, '&');
        struct field key = {span_cut(&value, '='), CODING_FORM};

        if (are_equal(key, (struct field){span_of(name), CODING_NONE}))
            add_value(search, value);
    }
}

/* Cookies are percent-decoded, because some applications decode them. Otherwise each encoding of
 * a value would get its own quota. */
bool field_find(const ratemap_http_request *request, struct span query, const struct key_part *part,
                struct field *field)
{
    struct header_lines lines = {request, part->kind == PART_COOKIE ? "cookie" : part->name, 0};
    struct search search = {{{"", 0}, CODING_NONE}, false, false};
    struct span line;

    if (part->kind == PART_QUERY) {
        search.found.coding = CODING_FORM;
        search_query(&search, query, part->name);
    } else if (part->kind == PART_COOKIE) {
        search.found.coding = CODING_PERCENT;
        while (header_next(&lines, &line))
            search_cookies(&search, line, part->name);
    } else {
        while (header_next(&lines, &line))
            add_value(&search, line);
    }
    *field = search.found;
    if (search.has_conflict)
        field->text.length = 0;
    return !search.has_conflict || part->kind == PART_COOKIE;
}
