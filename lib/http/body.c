#include "http/body.h"

#include "base/integer.h"
#include "http/form.h"

/* In these, an ASCII name has only one spelling. Django, for one, decodes a form by its charset. */
static bool is_known_charset(struct span name)
{
    return span_is(name, "utf-8") || span_is(name, "utf8") || span_is(name, "us-ascii") ||
           span_is(name, "iso-8859-1") || span_is(name, "windows-1252");
}

static bool has_known_charset(struct span parameters)
{
    while (parameters.length > 0) {
        struct span value = span_trim(span_cut(&parameters, ';'));

        if (!span_take(&value, "charset"))
            continue;
        if (!span_take(&value, "=") || !is_known_charset(span_unquoted(value)))
            return false;
    }
    return true;
}

/* Returns 0 for any other type. A comma may be where a server has joined two lines. */
static uint8_t type_named(struct span value)
{
    struct span rest = value, type = span_trim(span_cut(&rest, ';'));
    struct span suffix = span_tail(type, subtract_or_zero(type.length, strlen("+json")));

    if (span_find(value, ',') < value.length || !has_known_charset(rest) ||
        !span_take(&type, "application/"))
        return 0;
    if (span_is(type, "x-www-form-urlencoded"))
        return BODY_FORM;
    return span_is(type, "json") || (span_is(suffix, "+json") && span_is_made_of(type, "._-+"))
               ? BODY_JSON
               : 0;
}

static uint8_t type_of(const ratemap_http_request *request)
{
    struct header_lines types = {request, "content-type", 0};
    struct header_lines encodings = {request, "content-encoding", 0};
    struct span first, line;

    while (header_next(&encodings, &line)) {
        if (line.length > 0 && !span_is(line, "identity"))
            return 0;
    }
    if (!header_next(&types, &first))
        return 0;
    while (header_next(&types, &line)) {
        if (!span_equals(line, first))
            return 0;
    }
    return type_named(first);
}

/* 0 if there is no such header. A value that is too large for the limit need not be exact. */
static uint64_t declared_length(const ratemap_http_request *request)
{
    struct span text = header_last(request, "content-length");
    uint64_t length = 0;

    return text.length == 0 || span_read_number(text, RATEMAP_BODY_MAX, &length) ? length
                                                                                 : UINT64_MAX;
}

/* PHP consumes a multipart body before any script runs, so there it seems to be empty. */
static bool is_multipart(const ratemap_http_request *request)
{
    struct header_lines lines = {request, "content-type", 0};

    for (struct span line; header_next(&lines, &line);) {
        if (span_take(&line, "multipart/"))
            return true;
    }
    return false;
}

static int read_body(struct body *body, const ratemap_http_request *request, unsigned types)
{
    ratemap_text text = HAS_FIELD(request, body) ? request->body : (ratemap_text){0};

    if (!text.start && !(request->flags & RATEMAP_BODY_ON_DEMAND))
        return RATEMAP_OK;

    uint64_t declared = declared_length(request);
    uint8_t type = type_of(request);
    if ((declared > 0 || text.length > 0 || is_multipart(request)) && !(type & types))
        return RATEMAP_ERR_BODY_TYPE;
    if (declared > RATEMAP_BODY_MAX || text.length > RATEMAP_BODY_MAX)
        return RATEMAP_ERR_BODY_SIZE;
    if (!text.start)
        return RATEMAP_NEEDS_BODY;
    if (text.length < declared)
        return RATEMAP_ERR_KEY; /* it was cut short, or something else has read it first */

    body->is_known = true;
    body->type = text.length > 0 ? type : 0;
    return body->type == BODY_JSON ? json_parse(span_from(text), &body->json) : RATEMAP_OK;
}

int body_open(struct body *body, const ratemap_http_request *request, unsigned types)
{
    if (body->is_open)
        return body->type == 0 || (body->type & types) ? RATEMAP_OK : RATEMAP_ERR_BODY_TYPE;
    body->is_open = true;
    return read_body(body, request, types);
}

/* Rails, servlets and PHP's $_REQUEST also take the field from the query. That is ignored if the
 * body is not known, because it could then be a decoy for the field in the body. */
bool body_find(const struct body *body, const ratemap_http_request *request, struct span query,
               const struct key_part *part, char buffer[RATEMAP_KEY_MAX], struct field *field)
{
    struct field in_query;
    unsigned query_count = form_find(body->is_known ? query : span_of(""), part->name, &in_query),
             body_count = 0;

    *field = (struct field){{"", 0}, CODING_NONE};
    if (part->kind == PART_FORM && body->type == BODY_FORM)
        body_count = form_find(span_from(request->body), part->name, field);
    else if (part->kind == PART_JSON && body->type == BODY_JSON)
        body_count =
            json_find(body->json, part->name, buffer, &field->text) ? field->text.length > 0 : 2;

    if (body_count == 0)
        *field = in_query;
    return body_count < 2 && query_count < 2 &&
           (query_count == 0 || fields_are_equal(*field, in_query));
}
