#include "http/field.h"

#include "base/url.h"
#include "http/header_value.h"
#include "http/host.h"
#include "http/joined.h"
#include "http/spelling.h"

char field_take(struct field *field)
{
    if (field->coding != CODING_NONE)
        return url_take(&field->text, field->coding == CODING_FORM);
    field->text.length--;
    return *field->text.start++;
}

bool fields_are_equal(struct field a, struct field b)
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

    if (search->is_found)
        search->has_conflict |= !fields_are_equal(search->found, field);
    else
        search->found = field;
    search->is_found = true;
}

static void search_cookies(struct search *search, struct span line, const char *name)
{
    while (line.length > 0) {
        struct span value = span_cut(&line, ';');
        struct field key = {span_trim(span_cut(&value, '=')), CODING_NONE};

        if (fields_are_equal(key, (struct field){span_of(name), CODING_NONE}))
            add_value(search, span_unquoted(span_trim(value)));
    }
}

static NEVER_INLINE bool find_parameter(struct span query, const char *name, struct field *field)
{
    struct search search = {{{"", 0}, CODING_FORM}, false, false};

    while (query.length > 0) {
        struct span value = span_cut(&query, '&');
        struct field key = {span_cut(&value, '='), CODING_FORM};

        if (fields_are_equal(key, (struct field){span_of(name), CODING_NONE}))
            add_value(&search, value);
    }
    *field = search.found;
    return !search.has_conflict;
}

/* Cookies are percent-decoded, because some applications decode them. Otherwise each encoding of
 * a value would get its own quota. */
static NEVER_INLINE struct field find_cookie(const ratemap_http_request *request, const char *name)
{
    struct search search = {{{"", 0}, CODING_PERCENT}, false, false};
    struct header_lines lines = {request, "cookie", 0};

    for (struct span line; header_next(&lines, &line);)
        search_cookies(&search, may_be_joined(request, line) ? joined_without_copies(line) : line,
                       name);
    if (search.has_conflict)
        search.found.text.length = 0;
    return search.found;
}

/* Any other scheme counts as missing. */
static NEVER_INLINE struct span find_bearer(const ratemap_http_request *request,
                                            char buffer[RATEMAP_KEY_MAX])
{
    struct span value = header_value(request, span_of("authorization"), buffer);

    if (!value.start)
        return value;

    struct credentials credentials = credentials_split(value);
    return span_is(credentials.scheme, "bearer") ? credentials.rest : span_of("");
}

bool field_find(const ratemap_http_request *request, struct span query, const struct key_part *part,
                char buffer[RATEMAP_KEY_MAX], struct field *field)
{
    if (part->kind == PART_QUERY)
        return find_parameter(query, part->name, field);
    if (part->kind == PART_COOKIE)
        *field = find_cookie(request, part->name);
    else if (part->kind == PART_BEARER)
        *field = (struct field){find_bearer(request, buffer), CODING_NONE};
    else if (part->kind == PART_HOST)
        *field = (struct field){host_find(request, buffer), CODING_NONE};
    else
        *field = (struct field){header_value(request, span_of(part->name), buffer), CODING_NONE};
    return field->text.start;
}
