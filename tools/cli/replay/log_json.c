/* Parses a JSON log line that uses the field names of nginx's variables, Caddy or Traefik. */
#include "replay/json_scan.h"
#include "replay/log_entry.h"

enum role {
    ROLE_TIME,
    ROLE_PEER,
    ROLE_METHOD,
    ROLE_TARGET,
    ROLE_REQUEST,
    ROLE_PATH,
    ROLE_QUERY,
    ROLE_FORWARDED,
    ROLE_REFERER,
    ROLE_AGENT,
    ROLE_LOGGER,
    ROLE_COUNT,
};

#define FIELD(name, role)                                                                          \
    {                                                                                              \
        name, sizeof(name) - 1, ROLE_##role                                                        \
    }

/* If a line has several fields with the same role, the one listed first here is used. */
static const struct field {
    const char *name;
    size_t length;
    enum role role;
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
    FIELD("remote_addr", PEER),
    FIELD("remote_ip", PEER),
    FIELD("ClientAddr", PEER),
    FIELD("client_ip", PEER),
    FIELD("clientip", PEER),
    FIELD("client", PEER),
    FIELD("ip", PEER),
    FIELD("request_method", METHOD),
    FIELD("RequestMethod", METHOD),
    FIELD("method", METHOD),
    FIELD("request_uri", TARGET),
    FIELD("RequestPath", TARGET),
    FIELD("request", REQUEST),
    FIELD("uri", PATH),
    FIELD("url", PATH),
    FIELD("path", PATH),
    FIELD("args", QUERY),
    FIELD("query_string", QUERY),
    FIELD("query", QUERY),
    FIELD("xff", FORWARDED),
    FIELD("forwarded_for", FORWARDED),
    FIELD("ClientHost", FORWARDED),
    FIELD("http_referrer", REFERER),
    FIELD("referrer", REFERER),
    FIELD("useragent", AGENT),
    FIELD("agent", AGENT),
    FIELD("logger", LOGGER),
};

#define FIELD_SLOTS 256

struct found_fields {
    const struct field *fields[ROLE_COUNT];
    ratemap_text values[ROLE_COUNT];
};

static uint8_t slot_of(const char *name, size_t length)
{
    return (uint8_t)(length * 37 + (size_t)name[0] * 11 + (size_t)name[length - 1]);
}

static const struct field *find_field(ratemap_text name)
{
    static const struct field *slots[FIELD_SLOTS];
    static bool is_filled;

    for (size_t i = 0; !is_filled && i < sizeof fields / sizeof *fields; i++) {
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
    if (outer == skipped + 1 && (text_is(scan->names[skipped], "headers") ||
                                 text_is(scan->names[skipped], "request_headers")))
        log_entry_add_header(entry, name, scan->value, false);
    if (outer != skipped)
        return;

    const struct field *field = find_field(name);
    if (!field) {
        log_entry_add_header(entry, name, scan->value, true);
    } else if (!found->fields[field->role] || field < found->fields[field->role]) {
        found->fields[field->role] = field;
        found->values[field->role] = scan->value;
    }
}

static ratemap_text join_query(struct log_entry *entry, ratemap_text path, ratemap_text query)
{
    if (query.length == 0 || text_is(query, "-") || memchr(path.start, '?', path.length))
        return path;

    char *end = mempcpy(entry->joined, path.start, path.length);
    if (query.start[0] != '?')
        *end++ = '?';
    end = mempcpy(end, query.start, query.length);
    return (ratemap_text){entry->joined, (size_t)(end - entry->joined)};
}

/* The request line takes precedence, because nginx's $uri is rewritten and decoded. */
static void take_request(const struct found_fields *found, struct log_entry *entry)
{
    const ratemap_text *values = found->values;

    if (found->fields[ROLE_REQUEST])
        log_entry_split_request(entry, values[ROLE_REQUEST]);
    if (entry->target.length > 0)
        return;

    if (found->fields[ROLE_METHOD])
        entry->method = values[ROLE_METHOD];
    if (found->fields[ROLE_TARGET])
        entry->target = values[ROLE_TARGET];
    else if (found->fields[ROLE_PATH])
        entry->target = join_query(entry, values[ROLE_PATH], values[ROLE_QUERY]);
    else if (found->fields[ROLE_REQUEST] && *values[ROLE_REQUEST].start == '/')
        entry->target = values[ROLE_REQUEST];
}

/* Caddy logs a request a second time if it fails, or if it is proxied with debug logging on. */
static bool is_duplicate_record(ratemap_text logger)
{
    const ratemap_text http = TEXT_OF("http."), access = TEXT_OF("http.log.access");

    return logger.length >= http.length && memcmp(logger.start, http.start, http.length) == 0 &&
           (logger.length < access.length ||
            memcmp(logger.start, access.start, access.length) != 0);
}

const char *log_json_parse(char *text, struct log_entry *entry)
{
    struct found_fields found = {0};
    struct json_scan scan;
    enum json_step step;

    json_scan_start(&scan, text);
    while ((step = json_scan_next(&scan)) == JSON_VALUE)
        take_value(&scan, &found, entry);

    if (step == JSON_BAD)
        return "invalid or truncated JSON; expected one complete object per line";
    if (is_duplicate_record(found.values[ROLE_LOGGER]))
        return "not an access record: the Caddy logger is not http.log.access";
    if (!found.fields[ROLE_PEER] && !found.fields[ROLE_FORWARDED])
        return "no client address; log it as remote_addr";
    if (!found.fields[ROLE_TIME])
        return "no time field; log it as time, time_iso8601 or msec";
    if (!log_entry_read_time(entry, found.values[ROLE_TIME]))
        return "invalid time; expected a date from 1970 on, like 2025-10-10T13:55:36Z or "
               "10/Oct/2025:13:55:36 -0700, or Unix time";

    entry->peer = found.values[found.fields[ROLE_PEER] ? ROLE_PEER : ROLE_FORWARDED];
    take_request(&found, entry);
    log_entry_add_header(entry, TEXT_OF("x-forwarded-for"), found.values[ROLE_FORWARDED], true);
    log_entry_add_header(entry, TEXT_OF("referer"), found.values[ROLE_REFERER], true);
    log_entry_add_header(entry, TEXT_OF("user-agent"), found.values[ROLE_AGENT], true);
    return NULL;
}
