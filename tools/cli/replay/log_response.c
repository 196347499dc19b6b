#include "replay/log_response.h"

#include <math.h>

#include "replay/log_json.h"
#include "replay/text.h"

/* A longer response time is a damaged field. */
#define DURATION_MAX_NS (NS_PER_SECOND * 366 * 86400)

/* What a line says, in any format. */
struct fields {
    ratemap_text status;
    int64_t duration_ns;
    bool is_start_time, has_fraction;
};

/* HAProxy writes -1 for a client that hung up, and Envoy and CloudFront write 0. */
static int parse_status(ratemap_text text)
{
    int status = 0;

    if (text_is(text, "-1"))
        return 0;
    if (text.length == 0 || text.length > 3)
        return NO_STATUS;
    for (size_t i = 0; i < text.length; i++) {
        if (!is_digit(text.start[i]))
            return NO_STATUS;
        status = status * 10 + (text.start[i] - '0');
    }
    return status == 0 || (status >= 100 && status < 600) ? status : NO_STATUS;
}

/* Caddy writes a short time with an exponent, as a cost may have. */
static int64_t parse_duration(ratemap_text text, int64_t unit_ns)
{
    double amount;

    if (!ratemap_parse_cost(text, &amount) || amount * (double)unit_ns > (double)DURATION_MAX_NS)
        return NO_DURATION;
    return llround(amount * (double)unit_ns);
}

/* A time has a decimal point, or is Unix time in a unit below a second. */
static bool has_fraction(ratemap_text time)
{
    size_t digits = 0;

    while (digits < time.length && is_digit(time.start[digits]))
        digits++;
    return digits > 11 || memchr(time.start, '.', time.length) ||
           memchr(time.start, ',', time.length);
}

/* ---- Text ---- */

/* A load balancer writes -1 for a part that did not happen. */
static int64_t sum_of_parts(const struct format_match *match)
{
    int64_t sum_ns = NO_DURATION;

    for (size_t i = 1; i < match->format->field_count; i++) {
        int64_t part_ns = match->format->fields[i].role == ROLE_DURATION_PART
                              ? parse_duration(match->values[i], NS_PER_SECOND)
                              : NO_DURATION;
        if (part_ns != NO_DURATION)
            sum_ns = sum_ns == NO_DURATION ? part_ns : sum_ns + part_ns;
    }
    return sum_ns;
}

static int64_t duration_in_text(const struct format_match *match)
{
    const struct log_format *format = match->format;
    ratemap_text text = format_match_value(match, ROLE_DURATION);
    const char *slash = memrchr(text.start, '/', text.length);

    if (!format->field_of[ROLE_DURATION])
        return format->field_of[ROLE_DURATION_PART] ? sum_of_parts(match) : NO_DURATION;

    /* IIS writes time-taken in whole milliseconds, and other servers in decimal seconds. */
    if (format->escaping == ESCAPING_PLUS && memchr(text.start, '.', text.length))
        return parse_duration(text, NS_PER_SECOND);
    return parse_duration(slash ? text_from(text, (size_t)(slash + 1 - text.start)) : text,
                          format->fields[format->field_of[ROLE_DURATION]].unit_ns);
}

static struct fields fields_in_text(const struct format_match *match)
{
    const struct log_format *format = match->format;
    enum log_role time = format->field_of[ROLE_TIME] ? ROLE_TIME : ROLE_SECOND;
    struct fields fields = {
        .status = format_match_value(match, ROLE_STATUS),
        .duration_ns = duration_in_text(match),
        .is_start_time = format->fields[format->field_of[time]].is_start_time,
        .has_fraction =
            format->field_of[ROLE_FRACTION] || has_fraction(format_match_value(match, time)),
    };

    if (format->field_of[ROLE_COMBINED_HEADERS]) {
        const char *start = skip_blanks(format_match_value(match, ROLE_COMBINED_HEADERS).start);
        fields.status = (ratemap_text){start, strcspn(start, " \t")};
    }
    return fields;
}

static ratemap_text header_in_text(const struct format_match *match, const char *name)
{
    for (size_t i = 1; i < match->format->field_count; i++) {
        const struct format_field *field = &match->format->fields[i];

        if (field->role == ROLE_RESPONSE_HEADER && is_header_name(field->name, name, true) &&
            !is_absent(match->values[i]))
            return match->values[i];
    }
    return TEXT_OF("");
}

/* ---- JSON ---- */

static const char *const status_fields[] = {"status", "DownstreamStatus", "response_code",
                                            "EdgeResponseStatus", "status_code"};

static const char *const start_fields[] = {"StartUTC", "StartLocal", "start_time",
                                           "EdgeStartTimestamp"};

/* The unit of "duration" depends on the server, which the name of the time field shows. */
static const struct {
    const char *name, *time_field;
    int64_t unit_ns;
} duration_fields[] = {
    {"request_time", NULL, NS_PER_SECOND}, {"Duration", "StartUTC", 1},
    {"Duration", "StartLocal", 1},         {"duration", "ts", NS_PER_SECOND},
    {"duration", "start_time", NS_PER_MS}, {"duration_ms", NULL, NS_PER_MS},
};

static const char *const header_prefixes[] = {"sent_http_", "upstream_http_", "downstream_",
                                              "origin_"};

static int64_t duration_in_json(const struct log_entry *entry)
{
    int64_t end_ns;

    for (size_t i = 0; i < COUNT_OF(duration_fields); i++) {
        const char *time_field = duration_fields[i].time_field;
        if (time_field && strcmp(time_field, entry->time_field) != 0)
            continue;

        ratemap_text text = log_entry_field(entry, duration_fields[i].name);
        if (text.length > 0)
            return parse_duration(text, duration_fields[i].unit_ns);
    }

    bool has_end = strcmp(entry->time_field, "EdgeStartTimestamp") == 0 &&
                   timestamp_parse(log_entry_field(entry, CLOUDFLARE_END), &end_ns);
    return has_end && end_ns >= entry->time_ns && end_ns - entry->time_ns <= DURATION_MAX_NS
               ? end_ns - entry->time_ns
               : NO_DURATION;
}

static struct fields fields_in_json(const struct log_entry *entry)
{
    struct fields fields = {.duration_ns = duration_in_json(entry),
                            .has_fraction = has_fraction(entry->time_text)};

    for (size_t i = 0; i < COUNT_OF(status_fields) && fields.status.length == 0; i++)
        fields.status = log_entry_field(entry, status_fields[i]);
    for (size_t i = 0; i < COUNT_OF(start_fields); i++)
        fields.is_start_time |= strcmp(entry->time_field, start_fields[i]) == 0;
    return fields;
}

static bool is_response_header(const struct logged_header *header, const char *name)
{
    for (size_t i = 0; header->kind == HEADER_FIELD && i < COUNT_OF(header_prefixes); i++) {
        if (text_starts_with(header->name, header_prefixes[i]))
            return is_header_name(text_from(header->name, strlen(header_prefixes[i])), name, true);
    }
    return header->kind == HEADER_OF_RESPONSE && is_header_name(header->name, name, false);
}

static ratemap_text header_in_json(const struct log_entry *entry, const char *name)
{
    for (size_t i = entry->header_count; i-- > 0;) {
        if (is_response_header(&entry->headers[i], name) && !is_absent(entry->headers[i].value))
            return entry->headers[i].value;
    }
    return TEXT_OF("");
}

/* ---- Either ---- */

struct logged_response log_response_read(const struct log_parser *parser)
{
    const struct log_entry *entry = &parser->entry;
    struct fields fields =
        entry->time_field ? fields_in_json(entry) : fields_in_text(&parser->match);
    struct logged_response response = {fields.duration_ns, entry->time_ns, entry->time_ns,
                                       parse_status(fields.status), parser};
    int64_t span_ns = fields.duration_ns == NO_DURATION ? 0 : fields.duration_ns;

    span_ns -= fields.has_fraction ? 0 : span_ns % NS_PER_SECOND;
    if (!fields.is_start_time)
        response.start_ns = span_ns < entry->time_ns ? entry->time_ns - span_ns : 0;
    else if (__builtin_add_overflow(entry->time_ns, span_ns, &response.end_ns))
        response.end_ns = INT64_MAX;
    return response;
}

ratemap_text log_response_header(const struct logged_response *response, const char *name)
{
    const struct log_parser *parser = response->parser;

    if (!parser)
        return TEXT_OF("");
    return parser->entry.time_field ? header_in_json(&parser->entry, name)
                                    : header_in_text(&parser->match, name);
}
