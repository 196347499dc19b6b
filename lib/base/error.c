#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define ESCAPE_BYTES    4 /* \xNN */
#define UTF8_BYTES_MAX  4
#define QUOTED_TEXT_MAX 72

/* Code points that are escaped: controls, spaces other than U+0020, zero-width and bidirectional
 * marks, variation selectors, the byte-order mark, and numbers that UTF-8 does not allow. */
static const uint32_t unprintable[][2] = {
    {0, 0x1f},        {0x7f, 0xa0},     {0xad, 0xad},       {0x34f, 0x34f},
    {0x61c, 0x61c},   {0x115f, 0x1160}, {0x1680, 0x1680},   {0x180b, 0x180f},
    {0x2000, 0x200f}, {0x2028, 0x202f}, {0x205f, 0x206f},   {0x3000, 0x3000},
    {0x3164, 0x3164}, {0xd800, 0xdfff}, {0xfe00, 0xfe0f},   {0xfeff, 0xfeff},
    {0xffa0, 0xffa0}, {0xfff9, 0xfffb}, {0xe0000, 0xe0fff}, {0x110000, UINT32_MAX},
};

struct character {
    size_t bytes;
    size_t printed_bytes; /* more than `bytes` if it is escaped */
};

/* A byte that starts no complete UTF-8 sequence counts as a character of its own. */
static struct character first_character(struct span text)
{
    static const uint32_t smallest_code[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *in = (const unsigned char *)text.start;
    size_t bytes = in[0] < 0x80 ? 1 : in[0] < 0xe0 ? 2 : in[0] < 0xf0 ? 3 : 4, used = 1;
    uint32_t code = bytes == 1 ? in[0] : in[0] & 0x7fU >> bytes;

    for (; used < bytes && used < text.length && (in[used] & 0xc0) == 0x80; used++)
        code = code << 6 | (in[used] & 0x3fU);
    if (used < bytes || (in[0] & 0xc0) == 0x80 || in[0] >= 0xf8 || code < smallest_code[bytes])
        return (struct character){1, ESCAPE_BYTES};
    for (size_t i = 0; i < COUNT_OF(unprintable); i++) {
        if (code >= unprintable[i][0] && code <= unprintable[i][1])
            return (struct character){bytes, bytes * ESCAPE_BYTES};
    }
    return (struct character){bytes, bytes};
}

size_t escape_text(char *out, size_t size, struct span text)
{
    size_t taken = 0, used = 0;

    while (taken < text.length) {
        struct character next = first_character(span_tail(text, taken));
        if (used + next.printed_bytes >= size)
            break;
        for (size_t end = taken + next.bytes; taken < end; taken++)
            used += (size_t)snprintf(out + used, size - used,
                                     next.printed_bytes > next.bytes ? "\\x%02x" : "%c",
                                     (unsigned char)text.start[taken]);
    }
    out[used] = '\0';
    return taken;
}

bool fail(ratemap_error *error, int code, const char *format, ...)
{
    /* Longer than the message, so that a character that vsnprintf cuts is never copied. */
    char text[sizeof error->message + UTF8_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    escape_text(error->message, sizeof error->message, span_of(text));
    error->code = code;
    return false;
}

static int code_for_errno(int number)
{
    switch (number) {
    case EACCES:
    case EPERM:
    case EROFS:
        return RATEMAP_ERR_PERMISSION;
    case ENOMEM:
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return RATEMAP_ERR_MEMORY;
    default:
        return RATEMAP_ERR_SYSTEM;
    }
}

bool fail_errno(ratemap_error *error, const char *action, const char *path)
{
    int number = errno;

    return fail(error, code_for_errno(number), "cannot %s %s: %s", action, format_path(path).text,
                strerror(number));
}

bool fail_out_of_memory(ratemap_error *error)
{
    return fail(error, RATEMAP_ERR_MEMORY, "out of memory");
}

struct formatted format_quoted(struct span text)
{
    struct formatted quoted;
    char escaped[QUOTED_TEXT_MAX];
    bool is_cut = escape_text(escaped, sizeof escaped, text) < text.length;

    snprintf(quoted.text, sizeof quoted.text, "\"%s%s\"", escaped, is_cut ? "..." : "");
    return quoted;
}

struct formatted format_path(const char *path)
{
    struct formatted out = {"..."};
    struct span rest = span_of(path);
    size_t width = 0, dots = strlen(out.text);

    for (struct span at = rest; at.length > 0; at = span_tail(at, first_character(at).bytes))
        width += first_character(at).printed_bytes;
    for (; dots + width >= sizeof out.text; rest = span_tail(rest, first_character(rest).bytes))
        width -= first_character(rest).printed_bytes;

    size_t used = rest.start == path ? 0 : dots;
    escape_text(out.text + used, sizeof out.text - used, rest);
    return out;
}

struct formatted format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    struct formatted out;
    size_t unit = 0;

    for (; unit + 1 < COUNT_OF(units) && bytes >= 10240; unit++)
        bytes = (bytes + 512) / 1024;
    snprintf(out.text, sizeof out.text, "%llu %s", (unsigned long long)bytes, units[unit]);
    return out;
}

const char *ratemap_strerror(int code)
{
    static const struct {
        int code;
        const char *text;
    } results[] = {
        {RATEMAP_OK, "admitted"},
        {RATEMAP_DENIED, "denied"},
        {RATEMAP_PENDING, "pending"},
        {RATEMAP_ERR_ARGUMENT, "a policy or another argument is NULL or invalid"},
        {RATEMAP_ERR_KEY, "a key must be 1 to 4096 bytes long"},
        {RATEMAP_ERR_COST, "a cost must be a finite number, 0 or more"},
        {RATEMAP_ERR_TIME,
         "the time is negative, or more than a second ahead of the region's clock"},
        {RATEMAP_ERR_CONFIG, "the policy file is unreadable or invalid"},
        {RATEMAP_ERR_NO_REGION, "the region does not exist"},
        {RATEMAP_ERR_PERMISSION, "permission denied for the region's file"},
        {RATEMAP_ERR_DAMAGED, "the file is not a ratemap region, or is damaged"},
        {RATEMAP_ERR_VERSION, "the region was written by a newer version; upgrade ratemap"},
        {RATEMAP_ERR_MISMATCH, "the policy file names a different region"},
        {RATEMAP_ERR_MEMORY, "not enough memory, or not enough space for the region"},
        {RATEMAP_ERR_DESTROYED, "the region was destroyed"},
        {RATEMAP_ERR_SYSTEM, "the operating system reported an error"},
        {RATEMAP_ERR_REMOVED, "the policy has been removed from the region"},
        {RATEMAP_ERR_BUSY, "another process is reconfiguring the region; try again"},
        {RATEMAP_ERR_SPLIT,
         "the region's file was removed or replaced; restart to use the current one"},
        {RATEMAP_ERR_UNREACHABLE, "Redis or this host's syncer did not respond"},
        {RATEMAP_ERR_UNSUPPORTED, "this ratemap was built without Redis, TLS or JSON"},
        {RATEMAP_ERR_TICKET, "the ticket is unknown, already decided or cancelled"},
        {RATEMAP_ERR_FULL, "there is no room; raise `max_records` or `max_dynamic_policies`"},
        {RATEMAP_ERR_RANGE, "a counter holds only integers from -2147483648 to 2147483647"},
        {RATEMAP_ERR_COUNTER,
         "a table of counters has no limit to check, and no other policy holds counters"},
        {RATEMAP_NEEDS_BODY, "a route needs the request's body"},
        {RATEMAP_ERR_BODY_SIZE, "the request's body is over the limit of 64 KiB"},
        {RATEMAP_ERR_BODY_TYPE, "the request's body has an unsupported type or encoding"},
    };

    for (size_t i = 0; i < COUNT_OF(results); i++) {
        if (results[i].code == code)
            return results[i].text;
    }
    return "unknown result";
}

int ratemap_client_error_status(int code)
{
    switch (code) {
    case RATEMAP_ERR_KEY:
    case RATEMAP_ERR_COST:
        return 400;
    case RATEMAP_ERR_BODY_SIZE:
        return 413;
    case RATEMAP_ERR_BODY_TYPE:
        return 415;
    default:
        return 0;
    }
}
