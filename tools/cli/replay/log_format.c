/* Builds a format from variables and separators. */
#include "replay/log_format.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "replay/text.h"

/* If several variables have one role, the one listed first is used. A name that ends with "_" is a
 * prefix. A name that starts with "_" is not nginx's, and serves the other formats. Any other
 * variable is a word that is not used. */
static const struct variable {
    const char *name;
    enum log_role role;
    enum shape shape;
    size_t width;
    const char *header;
} variables[] = {
    {"msec", ROLE_TIME, SHAPE_TIME, 0, NULL},
    {"time_iso8601", ROLE_TIME, SHAPE_TIME, 0, NULL},
    {"time_local", ROLE_TIME, SHAPE_TIME, sizeof "10/Oct/2025:13:55:36 -0700" - 1, NULL},
    {"_time", ROLE_TIME, SHAPE_TIME, 0, NULL},
    {"_start_time", ROLE_TIME, SHAPE_TIME, 0, NULL},
    {"_year", ROLE_YEAR, SHAPE_NUMBER, 4, NULL},
    {"_short_year", ROLE_YEAR, SHAPE_NUMBER, 2, NULL},
    {"_month", ROLE_MONTH, SHAPE_NUMBER, 2, NULL},
    {"_short_month_name", ROLE_MONTH, SHAPE_WORD, 3, NULL},
    {"_month_name", ROLE_MONTH, SHAPE_WORD, 0, NULL},
    {"_day", ROLE_DAY, SHAPE_WORD, 2, NULL},
    {"_hour", ROLE_HOUR, SHAPE_NUMBER, 2, NULL},
    {"_minute", ROLE_MINUTE, SHAPE_NUMBER, 2, NULL},
    {"_second", ROLE_SECOND, SHAPE_NUMBER, 2, NULL},
    {"_decimal_second", ROLE_SECOND, SHAPE_NUMBER, 0, NULL},
    {"_microsecond", ROLE_FRACTION, SHAPE_NUMBER, 6, NULL},
    {"_millisecond", ROLE_FRACTION, SHAPE_NUMBER, 3, NULL},
    {"_zone", ROLE_ZONE, SHAPE_NUMBER, 5, NULL},

    {"remote_addr", ROLE_PEER, SHAPE_ADDRESS, 0, NULL},
    {"_client", ROLE_PEER, SHAPE_CLIENT, 0, NULL},
    {"proxy_protocol_addr", ROLE_PEER, SHAPE_CLIENT, 0, NULL},
    {"realip_remote_addr", ROLE_PEER, SHAPE_ADDRESS, 0, NULL},

    {"request", ROLE_REQUEST, SHAPE_REQUEST, 0, NULL},
    {"_clear_request", ROLE_REQUEST, SHAPE_CLEAR_REQUEST, 0, NULL},
    {"request_method", ROLE_METHOD, SHAPE_WORD, 0, NULL},
    {"request_uri", ROLE_TARGET, SHAPE_PATH, 0, NULL},
    {"uri", ROLE_PATH, SHAPE_PATH, 0, NULL},
    {"document_uri", ROLE_PATH, SHAPE_PATH, 0, NULL},
    {"args", ROLE_QUERY, SHAPE_WORD, 0, NULL},
    {"query_string", ROLE_QUERY, SHAPE_WORD, 0, NULL},
    {"_query", ROLE_QUERY, SHAPE_WORD, 0, NULL}, /* with its "?" */
    {"is_args", ROLE_QUERY, SHAPE_WORD, 0, NULL},
    {"arg_", ROLE_PARAMETER, SHAPE_WORD, 0, NULL},
    {"cookie_", ROLE_COOKIE, SHAPE_WORD, 0, NULL},

    {"http_user_agent", ROLE_HEADER, SHAPE_TEXT, 0, "user-agent"},
    {"http_authorization", ROLE_HEADER, SHAPE_TEXT, 0, "authorization"},
    {"http_cookie", ROLE_HEADER, SHAPE_TEXT, 0, "cookie"},
    {"http_", ROLE_HEADER, SHAPE_WORD, 0, NULL},
    {"host", ROLE_HEADER, SHAPE_WORD, 0, "host"},
    {"content_type", ROLE_HEADER, SHAPE_TEXT, 0, "content-type"},
    {"proxy_add_x_forwarded_for", ROLE_HEADER, SHAPE_WORD, 0, "x-forwarded-for"},
    {"_combined_headers", ROLE_COMBINED_HEADERS, SHAPE_ANY, 0, NULL},

    {"server_name", ROLE_SERVER_NAME, SHAPE_WORD, 0, NULL},
    {"_server_name", ROLE_SERVER_NAME, SHAPE_SERVER, 0, NULL},
    {"_server_tag", ROLE_SERVER_NAME, SHAPE_TAG, 0, NULL},
    {"_server_address", ROLE_SERVER_NAME, SHAPE_ADDRESS, 0, NULL},

    {"status", ROLE_STATUS, SHAPE_NUMBER, 0, NULL},
    {"_first_status", ROLE_STATUS, SHAPE_NUMBER, 0, NULL}, /* before an internal redirect */
    {"_duration_us", ROLE_DURATION, SHAPE_NUMBER, 0, NULL},
    {"_duration_ms", ROLE_DURATION, SHAPE_NUMBER, 0, NULL},
    {"_timers_ms", ROLE_DURATION, SHAPE_WORD, 0,
     NULL}, /* "1/2/3", of which the last is the total */
    {"request_time", ROLE_DURATION, SHAPE_NUMBER, 0, NULL},
    {"_duration_part", ROLE_DURATION_PART, SHAPE_NUMBER, 0, NULL},
    {"sent_http_", ROLE_RESPONSE_HEADER, SHAPE_WORD, 0, NULL},
    {"upstream_http_", ROLE_RESPONSE_HEADER, SHAPE_WORD, 0, NULL},

    {"body_bytes_sent", ROLE_NONE, SHAPE_NUMBER, 0, NULL},
    {"bytes_sent", ROLE_NONE, SHAPE_NUMBER, 0, NULL},
    {"remote_port", ROLE_NONE, SHAPE_NUMBER, 0, NULL},
    {"_number", ROLE_NONE, SHAPE_NUMBER, 0, NULL},
    {"server_protocol", ROLE_NONE, SHAPE_TAG, 0, NULL},
    {"remote_user", ROLE_NONE, SHAPE_TEXT, 0, NULL},
    {"_text", ROLE_NONE, SHAPE_TEXT, 0, NULL},
    {"_user", ROLE_NONE, SHAPE_USER, 0, NULL},
    {"_server", ROLE_NONE, SHAPE_SERVER, 0, NULL},
    {"_tag", ROLE_NONE, SHAPE_TAG, 0, NULL},
    {"_any", ROLE_NONE, SHAPE_ANY, 0, NULL},
};

void format_start(struct log_format *format, enum escaping escaping, bool has_loose_blanks)
{
    memset(format, 0, offsetof(struct log_format, fields));
    format->escaping = escaping;
    format->has_loose_blanks = has_loose_blanks;
    format->fields[format->field_count++] =
        (struct format_field){.label = TEXT_OF(""), .separator = {format->text, 0}};
}

void format_fail(struct log_format *format, const char *message, ...)
{
    va_list arguments;

    va_start(arguments, message);
    if (!format->error[0])
        vsnprintf(format->error, sizeof format->error, message, arguments);
    va_end(arguments);
}

static ratemap_text store(struct log_format *format, ratemap_text text)
{
    char *start = format->text + format->text_length;

    if (text.length > sizeof format->text - format->text_length) {
        format_fail(format, "the format is too long");
        return (ratemap_text){start, 0};
    }
    format->text_length += text.length;
    return (ratemap_text){memcpy(start, text.start, text.length), text.length};
}

/* The last field's separator is always at the end of `text`. */
void format_add_separator(struct log_format *format, char byte)
{
    if (byte == '\n' || byte == '\r')
        format_fail(format, "the format has a line break, but a request must be on one line");
    format->fields[format->field_count - 1].separator.length +=
        store(format, (ratemap_text){&byte, 1}).length;
}

/* Returns the length of the part of `name` that matches, or 0. */
static size_t match_variable(const char *known, ratemap_text name)
{
    size_t length = strlen(known);

    if (known[length - 1] == '_' ? name.length <= length : name.length != length)
        return 0;
    for (size_t i = 0; i < length; i++) {
        if (known[i] != (name.start[i] == '-' ? '_' : tolower((unsigned char)name.start[i])))
            return 0;
    }
    return length;
}

static int64_t unit_of(ratemap_text variable)
{
    if (text_ends_with(variable, "_us"))
        return NS_PER_MS / 1000;
    return text_ends_with(variable, "_ms") ? NS_PER_MS : NS_PER_SECOND;
}

static struct format_field field_for(ratemap_text name)
{
    for (unsigned i = 0; i < COUNT_OF(variables); i++) {
        const struct variable *known = &variables[i];
        size_t length = match_variable(known->name, name);
        if (length > 0)
            return (struct format_field){
                .role = known->role,
                .shape = known->shape,
                .rank = i,
                .width = known->width,
                .has_is_args = strcmp(known->name, "is_args") == 0,
                .is_start_time = strcmp(known->name, "_start_time") == 0,
                .unit_ns = unit_of(text_of(known->name)),
                .name = known->header ? text_of(known->header)
                                      : (ratemap_text){name.start + length, name.length - length},
            };
    }
    return (struct format_field){.shape = SHAPE_WORD, .name = TEXT_OF("")};
}

static bool is_path(const struct format_field *field)
{
    return field->shape == SHAPE_PATH;
}

static bool is_optional(const struct format_field *field)
{
    return field->role == ROLE_NONE || field->role >= ROLE_SERVER_NAME;
}

/* Handles a field with no separator before it. Returns true if `last` now stands for both. */
static bool join_fields(struct log_format *format, struct format_field *last,
                        struct format_field *field, ratemap_text variable, ratemap_text label)
{
    if (is_path(field) && !is_path(last)) {
        format_add_separator(format, '/');
        field->starts_with_slash = true;
        return false;
    }
    if (is_path(last) && (field->has_is_args || text_is(variable, "_query"))) {
        last->has_is_args = field->has_is_args;
        return true;
    }
    if (field->role == ROLE_QUERY && last->has_is_args)
        return true;
    if (!is_optional(last) || !is_optional(field))
        format_fail(format, "nothing separates %.*s from %.*s, so they cannot be read",
                    (int)last->label.length, last->label.start, (int)label.length, label.start);
    last->shape = SHAPE_WORD;
    last->role = ROLE_NONE;
    return true;
}

void format_add_variable(struct log_format *format, ratemap_text variable, ratemap_text label)
{
    struct format_field field = field_for(variable);
    struct format_field *last = &format->fields[format->field_count - 1];

    if (last->shape != SHAPE_NONE && last->separator.length == 0 && last->width == 0 &&
        join_fields(format, last, &field, variable, label))
        return;
    if (format->field_count == FORMAT_FIELDS_MAX) {
        format_fail(format, "the format has more than %d fields", FORMAT_FIELDS_MAX - 1);
        return;
    }

    field.label = store(format, label);
    field.name = store(format, field.name);
    field.separator = store(format, TEXT_OF(""));
    format->fields[format->field_count++] = field;
}

void format_add_named(struct log_format *format, const char *prefix, ratemap_text name,
                      ratemap_text label)
{
    char variable[128];

    snprintf(variable, sizeof variable, "%s%.*s", prefix, (int)name.length, name.start);
    format_add_variable(format, text_of(variable), label);
}

void format_add_nginx(struct log_format *format, const char *text)
{
    for (const char *at = text; *at;) {
        if (*at != '$') {
            format_add_separator(format, *at++);
            continue;
        }

        const char *start = at++;
        bool has_braces = *at == '{';
        ratemap_text name = {at += has_braces, 0};
        while (isalnum((unsigned char)*at) || *at == '_')
            at++;
        name.length = (size_t)(at - name.start);
        if (name.length == 0 || (has_braces && *at != '}')) {
            format_fail(format, "invalid variable at \"%.20s\"; write $name or ${name}", start);
            return;
        }
        at += has_braces;
        format_add_variable(format, name, (ratemap_text){start, (size_t)(at - start)});
    }
}

static enum ending ending_of(const struct log_format *format, const struct format_field *field)
{
    enum shape shape = field->shape;
    bool is_before_space = text_starts_with(field->separator, " ");

    if (shape == SHAPE_NONE || field->width > 0)
        return ENDS_AT_WIDTH;
    if (field->separator.length == 0)
        return ENDS_WITH_LINE;
    if (text_starts_with(field->separator, "\"") && format->escaping == ESCAPING_BACKSLASH)
        return ENDS_AT_QUOTE;
    if (is_before_space &&
        (format->has_loose_blanks || shape == SHAPE_ADDRESS || shape == SHAPE_CLIENT))
        return ENDS_AT_BLANK;
    return shape == SHAPE_WORD || shape == SHAPE_NUMBER || shape == SHAPE_TAG
               ? ENDS_AT_FIRST_SEPARATOR
               : ENDS_AT_ANY_SEPARATOR;
}

void format_finish(struct log_format *format)
{
    for (size_t i = 0; i < format->field_count; i++) {
        struct format_field *field = &format->fields[i];
        uint16_t *used = &format->field_of[field->role];

        field->ending = ending_of(format, field);
        if (*used == 0 || field->rank < format->fields[*used].rank)
            *used = (uint16_t)i;
    }
}

static bool has_time(const struct log_format *format)
{
    bool has_all_parts = true;

    for (int role = ROLE_YEAR; role <= ROLE_SECOND; role++)
        has_all_parts &= format->field_of[role] != 0;
    return has_all_parts || format->field_of[ROLE_TIME];
}

static bool has_client(const struct log_format *format)
{
    for (size_t i = 0; i < format->field_count; i++) {
        if (format->fields[i].role == ROLE_HEADER && is_address_header(format->fields[i].name))
            return true;
    }
    return format->field_of[ROLE_PEER];
}

bool format_validate(struct log_format *format)
{
    if (!has_time(format))
        format_fail(format, "the format has no date and time; it needs $time_local, "
                            "$time_iso8601, $msec or %%t, or date and time in a W3C log");
    if (!has_client(format))
        format_fail(format, "the format has no client address; write the field that holds it as "
                            "$remote_addr or %%a, or as c-ip in a W3C log");
    return !format->error[0];
}
