#include "replay/log_entry.h"

#include <ctype.h>

#include "replay/quoted_string.h"
#include "replay/timestamp.h"

const char *log_entry_parse(struct line_reader *line, struct log_entry *entry)
{
    if (strlen(line->text) != line->length)
        return LINE_HAS_NUL;
    if (line->is_truncated)
        return LINE_TOO_LONG;

    entry->method = entry->target = TEXT_OF("");
    entry->unread = NULL;
    entry->header_count = 0;

    char *text = skip_blanks(line->text);
    if (*text == '{')
        return log_json_parse(text, entry);
    line_replace_nbsp(line);
    return log_combined_parse(text, entry);
}

/* In a busy log, most lines have the same timestamp as the previous line. */
bool log_entry_read_time(struct log_entry *entry, ratemap_text stamp)
{
    if (stamp.length > 0 && stamp.length == entry->stamp_length &&
        memcmp(stamp.start, entry->stamp, stamp.length) == 0)
        return true;

    bool is_read = timestamp_parse(stamp, &entry->time_ns);
    entry->stamp_length = is_read && stamp.length <= sizeof entry->stamp ? stamp.length : 0;
    memcpy(entry->stamp, stamp.start, entry->stamp_length);
    return is_read;
}

static ratemap_text trimmed(const char *start, const char *end)
{
    while (start < end && is_blank(*start))
        start++;
    while (end > start && is_blank(end[-1]))
        end--;
    return (ratemap_text){start, (size_t)(end - start)};
}

/* The target may contain spaces, and an HTTP/0.9 request has no version. */
void log_entry_split_request(struct log_entry *entry, ratemap_text request)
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

static bool header_name_equals(const char *logged, const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (tolower((unsigned char)logged[i]) != name[i] && !(logged[i] == '_' && name[i] == '-'))
            return false;
    }
    return true;
}

static bool is_named(const struct logged_header *header, const char *name, size_t length)
{
    if (header->name.length < length)
        return false;

    ratemap_text prefix = {header->name.start, header->name.length - length};
    return (prefix.length == 0 ||
            (header->is_inferred && (text_is(prefix, "http_") || text_is(prefix, "request_")))) &&
           header_name_equals(prefix.start + prefix.length, name, length);
}

/* The placeholders that servers log for a missing or secret header. */
static bool is_absent_or_redacted(ratemap_text value)
{
    return value.length == 0 || text_is(value, "-") || text_is(value, "REDACTED");
}

bool log_entry_next_header(struct log_entry *entry, const char *name, size_t *cursor,
                           ratemap_text *value)
{
    size_t length = strlen(name);
    bool is_first = *cursor == 0;

    if (entry->unread)
        log_combined_read_headers(entry);
    while (*cursor < entry->header_count) {
        const struct logged_header *header = &entry->headers[(*cursor)++];

        /* Two JSON fields that map to one header are aliases, not repeated header lines. */
        if ((is_first || !header->is_inferred) && is_named(header, name, length) &&
            !is_absent_or_redacted(header->value)) {
            *value = header->value;
            return true;
        }
    }
    return false;
}
