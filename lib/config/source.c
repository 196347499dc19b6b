#include "config/source.h"

#include <iconv.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/read_file.h"

bool fail_at(const struct source *source, unsigned line, const char *format, ...)
{
    char what[sizeof source->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    if (!source->name)
        return fail(source->error, RATEMAP_ERR_ARGUMENT, "%s", what);
    if (source->is_url)
        return fail(source->error, RATEMAP_ERR_CONFIG, "%s: %s", format_path(source->name).text,
                    what);
    return fail(source->error, RATEMAP_ERR_CONFIG, "%s:%u: %s", format_path(source->name).text,
                line, what);
}

void warn_at(const struct source *source, unsigned line, const char *format, ...)
{
    char what[sizeof source->error->message];
    va_list arguments;

    if (!source->warnings || source->warnings->count > WARNINGS_MAX)
        return;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    messages_add(source->warnings, "%s:%u: warning: %s", format_path(source->name).text, line,
                 source->warnings->count < WARNINGS_MAX
                     ? what
                     : "there are more warnings; fix the ones above to see them");
}

/* Windows PowerShell's `>` and Notepad's "Unicode" option write UTF-16. */
static bool decode_utf16(struct source *source, char **storage)
{
    size_t in_left = source->text.length;
    size_t out_left = in_left / 2 * 3;
    char *decoded = malloc(out_left);
    if (!decoded)
        return fail_out_of_memory(source->error);

    char *in = *storage, *out = decoded;
    iconv_t decoder = iconv_open("UTF-8", "UTF-16");
    bool has_decoder = (intptr_t)decoder != -1;
    bool ok = has_decoder && iconv(decoder, &in, &in_left, &out, &out_left) != (size_t)-1;
    if (has_decoder)
        iconv_close(decoder);

    free(*storage);
    *storage = decoded;
    source->text = (struct span){decoded, (size_t)(out - decoded)};
    return ok || fail_at(source, 1, "cannot read this file as UTF-16; save it as UTF-8");
}

static bool starts_with(const struct source *source, const char *mark)
{
    return source->text.length >= strlen(mark) &&
           memcmp(source->text.start, mark, strlen(mark)) == 0;
}

/* `storage` is NULL for text that is not from a file. */
static bool prepare_text(struct source *source, const struct source_kind *kind, char **storage)
{
    if (source->text.length > kind->bytes_max)
        return fail_at(source, 1, "the %s is over the limit of %zu MiB; shorten it",
                       kind->text_name, kind->bytes_max >> 20);
    if (storage && (starts_with(source, "\xff\xfe") || starts_with(source, "\xfe\xff")))
        return decode_utf16(source, storage);
    if (starts_with(source, "\xef\xbb\xbf"))
        source->text = span_tail(source->text, 3);
    return true;
}

const struct source_kind policy_source = {"read the policy file", "policy text", SOURCE_BYTES_MAX};

bool source_from_file(struct source *source, const struct source_kind *kind, const char *path,
                      char **storage, ratemap_error *error)
{
    *source = (struct source){.name = path, .error = error};
    *storage = malloc(kind->bytes_max + 1);
    if (!*storage)
        return fail_out_of_memory(error);

    ssize_t length = read_file(path, *storage, kind->bytes_max + 1);
    if (length < 0) {
        fail_errno(error, kind->action, path);
        error->code = RATEMAP_ERR_CONFIG;
        return false;
    }
    source->text = (struct span){*storage, (size_t)length};
    return prepare_text(source, kind, storage);
}

bool source_from_text(struct source *source, const char *text, ratemap_error *error)
{
    *source = (struct source){.name = TEXT_SOURCE_NAME,
                              .text = {text, strnlen(text, SOURCE_BYTES_MAX + 1)},
                              .error = error};
    return prepare_text(source, &policy_source, NULL);
}
