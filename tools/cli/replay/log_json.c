#include "replay/log_json.h"

#include "array.h"
#include "replay/json_scan.h"

/* The roles that only JSON has. */
enum {
    ROLE_FORWARDED = ROLE_TIME + 1,
    ROLE_REFERER,
    ROLE_AGENT,
    ROLE_HOST,
    ROLE_VIRTUAL_HOST,
    ROLE_LOGGER,
    ROLE_WRAPPED,
    JSON_ROLE_COUNT,
};

const char log_json_wraps_line[] = "the record holds another line";

#define FIELD(name, role)                                                                          \
    {                                                                                              \
        name, sizeof(name) - 1, ROLE_##role                                                        \
    }

/* If a line has several fields with the same role, the one listed first here is used. */
static const struct field {
    const char *name;
    size_t length;
    int role;
} fields[] = {
    FIELD("msec", TIME),
    FIELD("StartUTC", TIME),
    FIELD("StartLocal", TIME),
    FIELD("ts", TIME),
    FIELD("time_iso8601", TIME),
    FIELD("time_local", TIME),
    FIELD("@timestamp", TIME),
    FIELD("timestamp", TIME),
    FIELD("time", TIME),
    FIELD("start_time", TIME),
    FIELD("EdgeStartTimestamp", TIME),
    FIELD("remote_addr", PEER),
    FIELD("remote_ip", PEER),
    FIELD("ClientAddr", PEER),
    FIELD("client_ip", PEER),
    FIELD("clientip", PEER),
    FIELD("client", PEER),
    FIELD("ip", PEER),
    FIELD("downstream_remote_address", PEER),
    FIELD("ClientIP", PEER),
    FIELD("request_method", METHOD),
    FIELD("RequestMethod", METHOD),
    FIELD("method", METHOD),
    FIELD("ClientRequestMethod", METHOD),
    FIELD("request_uri", TARGET),
    FIELD("RequestPath", TARGET),
    FIELD("ClientRequestURI", TARGET),
    FIELD("x-envoy-origin-path", TARGET),
    FIELD("request", REQUEST),
    FIELD("uri", PATH),
    FIELD("url", PATH),
    FIELD("path", PATH),
    FIELD("ClientRequestPath", PATH),
    FIELD("args", QUERY),
    FIELD("query_string", QUERY),
    FIELD("query", QUERY),
    FIELD("xff", FORWARDED),
    FIELD("forwarded_for", FORWARDED),
    FIELD("ClientHost", FORWARDED),
    FIELD("http_referrer", REFERER),
    FIELD("referrer", REFERER),
    FIELD("ClientRequestReferer", REFERER),
    FIELD("useragent", AGENT),
    FIELD("agent", AGENT),
    FIELD("ClientRequestUserAgent", AGENT),
    FIELD("authority", HOST),
    FIELD(":authority", HOST),
    FIELD("ClientRequestHost", HOST),
    FIELD("RequestHost", HOST),
    FIELD("vhost", VIRTUAL_HOST),
    FIELD("server_name", VIRTUAL_HOST),
    FIELD("logger", LOGGER),
    FIELD("log", WRAPPED),
    FIELD("MESSAGE", WRAPPED),
};

#define FIELD_SLOTS 256

struct found_fields {
    const struct field *fields[JSON_ROLE_COUNT];
    ratemap_text values[JSON_ROLE_COUNT];
};

static uint8_t slot_of(const char *name, size_t length)
{
    return (uint8_t)(length * 37 + (size_t)name[0] * 11 + (size_t)name[length - 1]);
}

static const struct field *find_field(ratemap_text name)
{
    static const struct field *slots[FIELD_SLOTS];
    static bool is_filled;

    for (size_t i = 0; !is_filled && i < COUNT_OF(fields); i++) {
        uint8_t slot = slot_of(fields[i].name, fields[i].length);
        while (slots[slot])
            slot++;
        slots[slot] = &fields[i];
    }
    is_filled = true;

    if (name.length == 0)
        return NULL;
    for (uint8_t slot = slot_of(name.start, name.length); slots[slot]; slot++) {
        const struct field *field = slots[slot];
        if (field->length == name.length && memcmp(field->name, name.start, name.length) == 0)
            return field;
    }
    return NULL;
}

static void take_value(const struct json_scan *scan, struct found_fields *found,
                       struct log_entry *entry)
{
    size_t outer = scan->name_count - 1;
    ratemap_text name = scan->names[outer];
    size_t skipped = outer > 0 && text_is(scan->names[0], "request");

    if (!scan->is_string && text_is(scan->value, "null"))
        return;
    if (outer == skipped + 1) {
        ratemap_text object = scan->names[skipped];
        if (text_is(object, "headers") || text_is(object, "request_headers") ||
            text_is(object, "RequestHeaders"))
            log_entry_add_header(entry, name, scan->value, HEADER_LINE);
        else if (text_is(object, "resp_headers") || text_is(object, "response_headers") ||
                 text_is(object, "ResponseHeaders"))
            log_entry_add_header(entry, name, scan->value, HEADER_OF_RESPONSE);
        else if (text_is(object, "Cookies"))
            log_entry_add_cookie(entry, name, scan->value);
    }
    if (outer != skipped)
        return;

    const struct field *field = find_field(name);
    if (!field) {
        log_entry_add_header(entry, name, scan->value, HEADER_FIELD);
    } else if (!found->fields[field->role] || field < found->fields[field->role]) {
        found->fields[field->role] = field;
        found->values[field->role] = scan->value;
    }
}

/* Caddy logs a request a second time if it fails, or if it is proxied with debug logging on. */
static bool is_duplicate_record(ratemap_text logger)
{
    return text_starts_with(logger, "http.") && !text_starts_with(logger, "http.log.access");
}

static bool is_envoy_connection(const struct found_fields *found, const char *time_field)
{
    return is_absent(found->values[ROLE_METHOD]) && is_absent(found->values[ROLE_REQUEST]) &&
           strcmp(time_field, "start_time") == 0 && found->fields[ROLE_PEER] &&
           strcmp(found->fields[ROLE_PEER]->name, "downstream_remote_address") == 0;
}

/* Docker keeps the line's ending. The byte after the value is part of the record. */
static ratemap_text wrapped_line(ratemap_text value)
{
    char *text = (char *)value.start;

    text[value.length] = '\0';
    text[strcspn(text, "\r\n")] = '\0';
    return text_of(text);
}

static bool take_peer(const struct found_fields *found, struct log_entry *entry)
{
    if (!found->fields[ROLE_PEER])
        return log_entry_take_peer_from_header(entry);
    entry->peer = found->values[ROLE_PEER];
    entry->has_named_peer = entry->peer.length > 0 && !is_address(entry->peer);
    return true;
}

/* Cloudflare's end time has no role, because the response time needs it besides the start. */
static bool take_time(const struct found_fields *found, struct log_entry *entry)
{
    const struct field *field = found->fields[ROLE_TIME];

    entry->time_field = field ? field->name : CLOUDFLARE_END;
    entry->time_text = field ? found->values[ROLE_TIME] : log_entry_field(entry, CLOUDFLARE_END);
    return field || entry->time_text.length > 0;
}

const char *log_json_parse(ratemap_text *line, struct time_cache *times, struct log_entry *entry)
{
    struct found_fields found = {0};
    const ratemap_text *values = found.values;
    struct json_scan scan;
    enum json_step step;

    json_scan_start(&scan, (char *)line->start);
    while ((step = json_scan_next(&scan)) == JSON_VALUE)
        take_value(&scan, &found, entry);

    if (step == JSON_BAD)
        return "invalid or truncated JSON; expected one complete object per line";
    if (is_duplicate_record(values[ROLE_LOGGER]))
        return "not an access record: the Caddy logger is not http.log.access";

    log_entry_add_header(entry, TEXT_OF("x-forwarded-for"), values[ROLE_FORWARDED], HEADER_FIELD);
    log_entry_add_header(entry, TEXT_OF("referer"), values[ROLE_REFERER], HEADER_FIELD);
    log_entry_add_header(entry, TEXT_OF("user-agent"), values[ROLE_AGENT], HEADER_FIELD);
    log_entry_add_header(entry, TEXT_OF("host"), values[ROLE_HOST], HEADER_FIELD);
    if (found.fields[ROLE_VIRTUAL_HOST])
        log_entry_add_header(entry, TEXT_OF("host"), values[ROLE_VIRTUAL_HOST], HEADER_SERVER_NAME);
    if (!take_peer(&found, entry)) {
        if (!found.fields[ROLE_WRAPPED])
            return "no client address; log it as remote_addr, or give --log-format";
        *line = wrapped_line(values[ROLE_WRAPPED]);
        return log_json_wraps_line;
    }
    if (!take_time(&found, entry))
        return "no time field; log it as time, time_iso8601 or msec, or give --log-format";
    if (!time_cache_parse(times, entry->time_text))
        return INVALID_TIME;
    if (is_envoy_connection(&found, entry->time_field))
        return NOT_HTTP;

    entry->time_ns = times->ns;
    log_entry_set_request(entry, values);
    return NULL;
}
