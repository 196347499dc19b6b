/* Parses the Common and Combined log formats:
 *
 *   [VHOST] ADDRESS IDENT USER [TIME] "REQUEST" STATUS BYTES ["REFERER" "AGENT" ["FORWARDED"] ...]
 */
#include "replay/log_entry.h"
#include "replay/quoted_string.h"

#define TIME_BYTES_MAX 64
#define WORDS_MAX      16

/* The client controls the user name, which may contain brackets but no unescaped quote. */
static char *find_time(char *text, ratemap_text *time, char **request)
{
    for (char *open = text; (open = strchr(open, '[')); open++) {
        char *close = memchr(open, ']', strnlen(open, TIME_BYTES_MAX));
        char *next = close ? skip_blanks(close + 1) : open;

        if (*next == '"' && !memchr(open + 1, '[', (size_t)(close - open))) {
            *time = (ratemap_text){open + 1, (size_t)(close - open - 1)};
            *request = next + 1;
            return open;
        }
    }
    return NULL;
}

/* More than three words mean either a leading virtual host or spaces in the user name. The position
 * of IDENT, which is almost always "-", tells them apart. */
static ratemap_text find_peer(char *text, const char *end)
{
    ratemap_text words[WORDS_MAX];
    size_t count = 0;

    for (char *at = skip_blanks(text); at < end && count < WORDS_MAX; at = skip_blanks(at)) {
        const char *start = at;
        at += strcspn(at, " \t");
        words[count++] = (ratemap_text){start, (size_t)((at < end ? at : end) - start)};
        if (count == 1 && at[0] == ' ' && at[1] == '-' && at[2] == ' ')
            break;
    }
    if (count <= 3)
        return count > 0 ? words[0] : (ratemap_text){0};
    for (size_t i = 1; i < count; i++) {
        if (text_is(words[i], "-"))
            return words[i - 1];
    }
    return words[1];
}

const char *log_combined_parse(char *text, struct log_entry *entry)
{
    ratemap_text time, request;
    char *request_start, *time_start = find_time(text, &time, &request_start);

    if (!time_start)
        return "expected JSON, or the [time] \"request\" fields of a Common or Combined log";
    if (!log_entry_read_time(entry, time))
        return "invalid time; expected a date from 1970 on, like [10/Oct/2025:13:55:36 -0700]";

    entry->peer = find_peer(text, time_start);
    if (!entry->peer.start)
        return "no client address before the time";
    if (text_is(entry->peer, "-"))
        entry->peer.length = 0; /* a Unix socket */

    entry->unread = quoted_read(request_start, &request);
    if (!entry->unread)
        return "the request field has no closing quote";
    log_entry_split_request(entry, request);
    return NULL;
}

/* A truncated line still yields the start of its last header. */
void log_combined_read_headers(struct log_entry *entry)
{
    const ratemap_text names[] = {TEXT_OF("referer"), TEXT_OF("user-agent"),
                                  TEXT_OF("x-forwarded-for")};
    char *at = strchr(entry->unread, '"');

    entry->unread = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names && at && *at == '"'; i++) {
        ratemap_text value;
        at = quoted_read(at + 1, &value);
        at = at ? skip_blanks(at) : NULL;
        log_entry_add_header(entry, names[i], value, false);
    }
}
