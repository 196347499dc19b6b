#include "replay/log_entry.h"

#include <ctype.h>

#include "array.h"
#include "replay/quoted_string.h"

static const char *const address_headers[] = {"x-forwarded-for", "x-real-ip", "cf-connecting-ip",
                                              "true-client-ip", NULL};

static inline ratemap_text trimmed(const char *start, const char *end)
{
    while (start < end && is_blank(*start))
        start++;
    while (end > start && is_blank(end[-1]))
        end--;
    return (ratemap_text){start, (size_t)(end - start)};
}

ratemap_text last_hop(ratemap_text list)
{
    const char *comma = memrchr(list.start, ',', list.length);

    return trimmed(comma ? comma + 1 : list.start, list.start + list.length);
}

/* The target may contain spaces, and an HTTP/0.9 request has no version. */
static void split_request(struct log_entry *entry, ratemap_text request)
{
    request = trimmed(request.start, request.start + request.length);

    const char *end = request.start + request.length, *gap = request.start, *last = end;
    while (gap < end && !is_blank(*gap))
        gap++;
    if (gap == end)
        return;
    while (!is_blank(last[-1]))
        last--;
    if (end - last >= 5 && memcmp(last, "HTTP/", 5) == 0)
        end = last;

    entry->method = (ratemap_text){request.start, (size_t)(gap - request.start)};
    entry->target = trimmed(gap, end);
}

/* Returns BEFORE + SEPARATOR + AFTER, or only BEFORE if `joined` is full. */
static ratemap_text join(struct log_entry *entry, ratemap_text before, char separator,
                         ratemap_text after)
{
    char *start = entry->joined + entry->joined_length;
    size_t length = before.length + 1 + after.length;

    if (length > sizeof entry->joined - entry->joined_length)
        return before;
    memcpy(start, before.start, before.length);
    start[before.length] = separator;
    memcpy(start + before.length + 1, after.start, after.length);
    entry->joined_length += length;
    return (ratemap_text){start, length};
}

static bool has_query(ratemap_text target)
{
    return memchr(target.start, '?', target.length);
}

/* The request line takes precedence, because nginx's $uri is rewritten and decoded. */
void log_entry_set_request(struct log_entry *entry, const ratemap_text *values)
{
    ratemap_text request = values[ROLE_REQUEST], path = values[ROLE_PATH];
    ratemap_text query = values[ROLE_QUERY];

    entry->method = entry->target = TEXT_OF("");
    if (request.length > 0)
        split_request(entry, request);
    if (entry->target.length > 0)
        return;

    if (!is_absent(values[ROLE_METHOD]))
        entry->method = values[ROLE_METHOD];
    if (!is_absent(values[ROLE_TARGET]))
        entry->target = values[ROLE_TARGET];
    else if (!is_absent(path) && (is_absent(query) || has_query(path)))
        entry->target = path;
    else if (!is_absent(path))
        entry->target = join(entry, path, '?', text_from(query, query.start[0] == '?'));
    else if (text_starts_with(request, "/"))
        entry->target = request;
}

void log_entry_add_cookie(struct log_entry *entry, ratemap_text name, ratemap_text value)
{
    if (!is_absent(value))
        log_entry_add_header(entry, TEXT_OF("cookie"), join(entry, name, '=', value), HEADER_LINE);
}

void log_entry_add_parameter(struct log_entry *entry, ratemap_text name, ratemap_text value)
{
    if (!is_absent(value))
        entry->target = join(entry, entry->target, has_query(entry->target) ? '&' : '?',
                             join(entry, name, '=', value));
}

bool log_entry_target_has_host(const struct log_entry *entry)
{
    return text_starts_with(entry->target, "http://") ||
           text_starts_with(entry->target, "https://");
}

ratemap_text log_entry_field(const struct log_entry *entry, const char *name)
{
    for (size_t i = 0; i < entry->header_count; i++) {
        if (entry->headers[i].kind == HEADER_FIELD && text_is(entry->headers[i].name, name))
            return entry->headers[i].value;
    }
    return TEXT_OF("");
}

static bool header_name_equals(const char *logged, const char *name, size_t length, bool is_field)
{
    for (size_t i = 0; i < length; i++) {
        bool is_dash = logged[i] == '-' || logged[i] == '_';
        if (name[i] == '?' || (name[i] == '-' && is_field)
                ? !is_dash
                : tolower((unsigned char)logged[i]) != name[i])
            return false;
    }
    return true;
}

bool is_header_name(ratemap_text logged, const char *name, bool is_field)
{
    return logged.length == strlen(name) &&
           header_name_equals(logged.start, name, logged.length, is_field);
}

static bool is_named(const struct logged_header *header, const char *name, size_t length)
{
    if (header->name.length < length || header->kind == HEADER_OF_RESPONSE)
        return false;

    ratemap_text prefix = {header->name.start, header->name.length - length};
    return (prefix.length == 0 || (header->kind == HEADER_FIELD &&
                                   (text_is(prefix, "http_") || text_is(prefix, "request_")))) &&
           header_name_equals(prefix.start + prefix.length, name, length,
                              header->kind == HEADER_FIELD);
}

/* Reads ["REFERER" "AGENT" ["FORWARDED"]]. A truncated line still yields the start of its last
 * header. A third field that is not an address shows that the format has been changed, so then the
 * first two are in doubt as well. */
static void read_combined_headers(struct log_entry *entry)
{
    ratemap_text values[3] = {0};
    char *at = strchr(entry->unread, '"');

    entry->unread = NULL;
    for (size_t i = 0; i < COUNT_OF(values) && at && *at == '"'; i++) {
        at = quoted_read(at + 1, &values[i]);
        at = at ? skip_blanks(at) : NULL;
    }

    bool is_standard = is_absent(values[2]) || is_address(last_hop(values[2]));
    enum header_kind kind = is_standard ? HEADER_LINE : HEADER_BY_POSITION;
    log_entry_add_header(entry, TEXT_OF("referer"), values[0], kind);
    log_entry_add_header(entry, TEXT_OF("user-agent"), values[1], kind);
    log_entry_add_header(entry, TEXT_OF("x-forwarded-for"), values[2], HEADER_BY_POSITION);
}

/* A server's name must not contradict a host that the request itself has named. */
static bool may_use(const struct log_entry *entry, enum header_kind kind, bool is_first)
{
    if (kind == HEADER_SERVER_NAME)
        return is_first && !log_entry_target_has_host(entry);
    return is_first || kind != HEADER_FIELD;
}

const struct logged_header *log_entry_next_header(struct log_entry *entry, const char *name,
                                                  size_t *cursor)
{
    size_t length = strlen(name);
    bool is_first = *cursor == 0;

    if (entry->unread)
        read_combined_headers(entry);
    while (*cursor < entry->header_count) {
        const struct logged_header *header = &entry->headers[(*cursor)++];

        /* Caddy and Traefik log "REDACTED" for a secret header. */
        if (is_named(header, name, length) && may_use(entry, header->kind, is_first) &&
            !is_absent(header->value) && !text_is(header->value, "REDACTED"))
            return header;
    }
    return NULL;
}

bool is_address_header(ratemap_text name)
{
    for (const char *const *known = address_headers; *known; known++) {
        if (is_header_name(name, *known, true))
            return true;
    }
    return false;
}

/* The last hop is the peer of the last proxy. If it is trusted, the library follows the list. */
bool log_entry_take_peer_from_header(struct log_entry *entry)
{
    for (const char *const *name = address_headers; *name && !entry->peer_header; name++) {
        const struct logged_header *header;
        for (size_t cursor = 0; (header = log_entry_next_header(entry, *name, &cursor));) {
            entry->peer = last_hop(header->value);
            entry->peer_header = *name;
            entry->has_named_peer = !is_address(entry->peer);
        }
    }
    return entry->peer_header;
}

bool is_address(ratemap_text text)
{
    size_t dots = 0, colons = 0, at = 0;
    bool has_letter = false;

    for (; at < text.length; at++) {
        char byte = text.start[at];
        if (is_digit(byte))
            continue;
        if (byte == '.')
            dots++;
        else if (byte == ':')
            colons++;
        else if (((byte | ' ') >= 'a' && (byte | ' ') <= 'f') || byte == '[' || byte == ']')
            has_letter = true;
        else
            break;
    }
    if (at == text.length && colons <= 1)
        return dots == 3 && !has_letter;

    bool has_zone = at < text.length && text.start[at] == '%' &&
                    !memchr(text.start, ' ', text.length) && !memchr(text.start, ',', text.length);
    if (at == text.length || has_zone)
        return colons >= 7 || memmem(text.start, at, "::", 2);
    return text_is(text, "unix:") || text_is(text, "unix") || text_is(text, "@");
}
