#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define ESCAPE_BYTES   4
#define SHOWN_TEXT_MAX 72

bool fail(ratemap_error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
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
    char reason[128];
    return fail(error, code_for_errno(number), "cannot %s %s: %s", action, format_path(path).text,
                strerror_r(number, reason, sizeof reason));
}

bool fail_out_of_memory(ratemap_error *error)
{
    return fail(error, RATEMAP_ERR_MEMORY, "out of memory");
}

static size_t put_byte(char *out, unsigned char byte, bool escaped)
{
    return (size_t)snprintf(out, ESCAPE_BYTES + 1, escaped ? "\\x%02x" : "%c", byte);
}

struct formatted format_quoted(struct span text)
{
    struct formatted shown = {"\""};
    size_t used = 1, taken = 0;

    for (; taken < text.length && used < SHOWN_TEXT_MAX; taken++) {
        unsigned char byte = (unsigned char)text.start[taken];
        used += put_byte(shown.text + used, byte, byte < ' ' || byte > '~');
    }
    snprintf(shown.text + used, sizeof shown.text - used, taken < text.length ? "...\"" : "\"");
    return shown;
}

/* C0, DEL, and either byte of a C1 control in UTF-8. */
static bool is_control(const unsigned char *bytes, size_t at)
{
    if (bytes[at] == 0xc2)
        return (bytes[at + 1] & 0xe0) == 0x80;
    if ((bytes[at] & 0xe0) == 0x80)
        return at > 0 && bytes[at - 1] == 0xc2;
    return bytes[at] < ' ' || bytes[at] == 0x7f;
}

struct formatted format_path(const char *path)
{
    const unsigned char *bytes = (const unsigned char *)path;
    struct formatted shown = {"..."};

    /* A long path keeps its end, which names the file. */
    size_t from = strlen(path);
    for (size_t room = sizeof shown.text - sizeof "..."; from > 0 && room > ESCAPE_BYTES; from--)
        room -= is_control(bytes, from - 1) ? ESCAPE_BYTES : 1;
    while (from > 0 && (bytes[from] & 0xc0) == 0x80)
        from++;

    size_t used = from > 0 ? strlen(shown.text) : 0;
    for (; bytes[from] != 0; from++)
        used += put_byte(shown.text + used, bytes[from], is_control(bytes, from));
    shown.text[used] = '\0';
    return shown;
}

struct formatted format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    struct formatted shown;
    size_t unit = 0;

    for (; unit + 1 < COUNT_OF(units) && bytes >= 10240; unit++)
        bytes = (bytes + 512) / 1024;
    snprintf(shown.text, sizeof shown.text, "%llu %s", (unsigned long long)bytes, units[unit]);
    return shown;
}

const char *ratemap_strerror(int code)
{
    switch (code) {
    case RATEMAP_OK:
        return "admitted";
    case RATEMAP_DENIED:
        return "denied";
    case RATEMAP_PENDING:
        return "pending";
    case RATEMAP_ERR_ARGUMENT:
        return "a policy or another argument is NULL or invalid";
    case RATEMAP_ERR_KEY:
        return "a key must be 1 to 4096 bytes long";
    case RATEMAP_ERR_COST:
        return "a cost must be a finite number, 0 or more";
    case RATEMAP_ERR_TIME:
        return "the time is negative, or more than a second ahead of the region's";
    case RATEMAP_ERR_CONFIG:
        return "the policy file is unreadable or wrong";
    case RATEMAP_ERR_NO_REGION:
        return "there is no region";
    case RATEMAP_ERR_PERMISSION:
        return "the region is not ours to open";
    case RATEMAP_ERR_DAMAGED:
        return "the file is not a whole ratemap region";
    case RATEMAP_ERR_VERSION:
        return "the region holds something newer than this library reads; upgrade ratemap";
    case RATEMAP_ERR_MISMATCH:
        return "the policy file names another region";
    case RATEMAP_ERR_MEMORY:
        return "there is too little memory";
    case RATEMAP_ERR_DESTROYED:
        return "the region was destroyed";
    case RATEMAP_ERR_SYSTEM:
        return "the operating system reported an error";
    case RATEMAP_ERR_REMOVED:
        return "the policy has been removed from the region";
    case RATEMAP_ERR_BUSY:
        return "another process is changing the region";
    case RATEMAP_ERR_SPLIT:
        return "the region's file was removed or replaced; restart to join its other users";
    case RATEMAP_ERR_UNREACHABLE:
        return "Redis, or this host's syncer, did not answer";
    case RATEMAP_ERR_UNSUPPORTED:
        return "this ratemap was built without Redis, or without TLS";
    case RATEMAP_ERR_TICKET:
        return "there is no such ticket";
    default:
        return "unknown result";
    }
}
