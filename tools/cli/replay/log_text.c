#include "replay/log_text.h"

#include <stdio.h>

#include "replay/quoted_string.h"

/* IIS writes "+" for a space and does not escape a real "+". Only a user agent, and a list after
 * its comma or semicolon, are likely to have had spaces. */
static void restore_spaces(char *text, size_t length, bool is_user_agent)
{
    for (size_t i = 1; i < length; i++) {
        if (text[i] == '+' && (is_user_agent || text[i - 1] == ',' || text[i - 1] == ';'))
            text[i] = ' ';
    }
}

/* Changes the line, so it is called only once for each field. */
static ratemap_text unescape(const struct format_match *match, size_t index)
{
    const struct format_field *field = &match->format->fields[index];
    ratemap_text value = match->values[index];

    if (field->starts_with_slash)
        value = (ratemap_text){value.start - 1, value.length + 1};

    char *text = (char *)value.start;

    /* nginx writes "/a-" for $uri$is_args$args if there is no query. */
    if (field->has_is_args && !match->format->omits_dash && value.length > 0 &&
        text[value.length - 1] == '-' && !memchr(text, '?', value.length))
        value.length--;

    switch (match->format->escaping) {
    case ESCAPING_BACKSLASH:
        return unescape_backslashes(text, value.length);
    case ESCAPING_HASH:
        return unescape_hex(text, value.length, '#');
    case ESCAPING_PERCENT:
        return unescape_hex(text, value.length, '%');
    case ESCAPING_PLUS:
        if (field->role == ROLE_HEADER)
            restore_spaces(text, value.length, text_is(field->name, "user-agent"));
        return value;
    default:
        return value;
    }
}

#define PART(role)                                                                                 \
    (int)format_match_value(match, role).length, format_match_value(match, role).start

/* Writes the parts of a date in one of the forms that timestamp_parse reads. */
static bool parse_time_parts(struct format_match *match)
{
    ratemap_text month = format_match_value(match, ROLE_MONTH),
                 zone = format_match_value(match, ROLE_ZONE);
    const char *century = format_match_value(match, ROLE_YEAR).length == 2 ? "20" : "";
    const char *day = format_match_value(match, ROLE_DAY).start;
    char date[16], whole[64], tens = (char)(day[0] == ' ' ? '0' : day[0]);

    if (is_digit(month.start[0]))
        snprintf(date, sizeof date, "%s%.*s-%.2s-%c%c", century, PART(ROLE_YEAR), month.start, tens,
                 day[1]);
    else
        snprintf(date, sizeof date, "%c%c/%.3s/%s%.*s", tens, day[1], month.start, century,
                 PART(ROLE_YEAR));
    snprintf(whole, sizeof whole, "%s %.*s:%.*s:%.*s%.5s", date, PART(ROLE_HOUR), PART(ROLE_MINUTE),
             PART(ROLE_SECOND), zone.start);
    return time_cache_parse(&match->times, text_of(whole));
}

static bool read_time(struct format_match *match, int64_t *ns)
{
    ratemap_text fraction = format_match_value(match, ROLE_FRACTION);
    bool has_whole_time = match->format->field_of[ROLE_TIME];

    if (!has_whole_time && !parse_time_parts(match))
        return false;

    *ns = has_whole_time ? match->time_ns : match->times.ns;
    if (fraction.length > 0 && *ns % NS_PER_SECOND == 0) {
        int64_t unit_ns = NS_PER_SECOND;
        for (size_t i = 0; i < fraction.length; i++) {
            if (!is_digit(fraction.start[i]) ||
                __builtin_add_overflow(*ns, (fraction.start[i] - '0') * (unit_ns /= 10), ns))
                return false;
        }
    }
    return true;
}

static void read_request(const struct format_match *match, struct log_entry *entry)
{
    const uint16_t *field_of = match->format->field_of;
    ratemap_text values[ROLE_QUERY + 1];

    for (int role = ROLE_REQUEST; role <= ROLE_QUERY; role++)
        values[role] = field_of[role] ? unescape(match, field_of[role]) : (ratemap_text){0};
    log_entry_set_request(entry, values);
}

static void read_named_values(const struct format_match *match, struct log_entry *entry)
{
    const struct log_format *format = match->format;

    if (!format->field_of[ROLE_HEADER] && !format->field_of[ROLE_COOKIE] &&
        !format->field_of[ROLE_PARAMETER])
        return;

    bool lacks_query = !memchr(entry->target.start, '?', entry->target.length);
    for (size_t i = 1; i < format->field_count; i++) {
        const struct format_field *field = &format->fields[i];
        if (field->role == ROLE_HEADER)
            log_entry_add_header(entry, field->name, unescape(match, i), HEADER_FIELD);
        else if (field->role == ROLE_COOKIE)
            log_entry_add_cookie(entry, field->name, unescape(match, i));
        else if (field->role == ROLE_PARAMETER && lacks_query)
            log_entry_add_parameter(entry, field->name, unescape(match, i));
    }
}

const char *log_text_read(struct format_match *match, struct log_entry *entry)
{
    const struct log_format *format = match->format;

    if (!read_time(match, &entry->time_ns))
        return INVALID_TIME;
    if (text_starts_with(format_match_value(match, ROLE_REQUEST), "- - -"))
        return NOT_HTTP;

    read_request(match, entry);
    read_named_values(match, entry);
    if (format->field_of[ROLE_SERVER_NAME])
        log_entry_add_header(entry, TEXT_OF("host"), format_match_value(match, ROLE_SERVER_NAME),
                             HEADER_SERVER_NAME);
    if (format->field_of[ROLE_COMBINED_HEADERS])
        entry->unread = (char *)format_match_value(match, ROLE_COMBINED_HEADERS).start;
    if (!format->field_of[ROLE_PEER])
        return log_entry_take_peer_from_header(entry) ? NULL : "no client address";

    entry->peer = format_match_value(match, ROLE_PEER);
    if (format->fields[format->field_of[ROLE_PEER]].shape != SHAPE_ADDRESS)
        entry->has_named_peer = !is_address(entry->peer);
    if (text_is(entry->peer, "-"))
        entry->peer.length = 0; /* a Unix socket */
    return NULL;
}
