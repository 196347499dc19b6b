#include "cluster/redis/password.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK    "\xef\xbb\xbf"
#define MATCH_PREFIX_BYTES 8

static struct span strip_bom_and_newlines(struct span text)
{
    size_t mark = strlen(BYTE_ORDER_MARK);

    if (text.length >= mark && memcmp(text.start, BYTE_ORDER_MARK, mark) == 0)
        text = span_tail(text, mark);
    while (text.length > 0 &&
           (text.start[text.length - 1] == '\n' || text.start[text.length - 1] == '\r'))
        text.length--;
    return text;
}

static bool parse_password(struct password *password, struct span text)
{
    text = strip_bom_and_newlines(text);
    return text.length > 0 && span_find(text, '\n') == text.length &&
           span_find(text, '\0') == text.length &&
           span_copy(password->text, sizeof password->text, text);
}

static bool fetch_from_file(struct password *password, const char *path, ratemap_error *fault)
{
    char bytes[2 * PASSWORD_MAX];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    ssize_t length = fd < 0 ? -1 : read(fd, bytes, sizeof bytes);
    bool ok = length < 0
                  ? fail_errno(fault, "read the password file", path)
                  : parse_password(password, (struct span){bytes, (size_t)length}) ||
                        fail(fault, RATEMAP_ERR_CONFIG,
                             "%s must contain a password on one line, in UTF-8, of 1 to %d bytes",
                             format_path(path).text, PASSWORD_MAX);

    if (fd >= 0)
        close(fd);
    explicit_bzero(bytes, sizeof bytes);
    return ok;
}

/* The error omits the variable's name, which might be the password itself entered by mistake. */
static bool fetch_from_variable(struct password *password, const char *name, const char *key,
                                ratemap_error *fault)
{
    const char *value = getenv(name);

    return (value && parse_password(password, span_of(value))) ||
           fail(fault, RATEMAP_ERR_CONFIG,
                "the variable named by %s_env is unset or invalid; set it for this process", key);
}

bool password_fetch(struct password *password, const struct redis_secret *secret, const char *key,
                    ratemap_error *fault)
{
    if (secret->source == SECRET_IN_FILE)
        return fetch_from_file(password, secret->text, fault);
    if (secret->source == SECRET_IN_VARIABLE)
        return fetch_from_variable(password, secret->text, key, fault);
    return span_copy(password->text, sizeof password->text, span_of(secret->text));
}

void password_erase(struct password *password)
{
    explicit_bzero(password, sizeof *password);
}

bool password_appears_in(const struct password *password, struct span text)
{
    size_t length = strnlen(password->text, MATCH_PREFIX_BYTES);

    return length > 0 && memmem(text.start, text.length, password->text, length);
}
