#include "config/region_url.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/url.h"

#define SCHEME        "ratemap://"
#define URL_BYTES_MAX PATH_MAX

bool is_region_url(const char *text)
{
    return strncmp(text, SCHEME, strlen(SCHEME)) == 0;
}

/* Each user and working directory has its own region, so that two applications do not share counts
 * by accident. A folder that is named by a number is ignored, because deployment tools give each
 * release a new one. */
static struct formatted default_name(void)
{
    char directory[PATH_MAX];
    uint64_t words[2] = {geteuid(), 0}, number;
    struct formatted name;

    for (struct span rest = span_of(getcwd(directory, sizeof directory) ? directory : "");
         rest.length > 0;) {
        struct span folder = span_cut(&rest, '/');

        if (!span_read_number(folder, INT64_MAX, &number)) {
            words[1] = hash_checksum(folder.start, folder.length);
            words[0] = hash_checksum(words, sizeof words);
        }
    }
    snprintf(name.text, sizeof name.text, "app-%012" PRIx64, words[0] >> 16);
    return name;
}

/* Appends percent-decoded text. Returns NULL for a byte that would change the meaning of a line. */
static char *append_decoded(char *end, struct span text)
{
    while (end && text.length > 0) {
        *end = url_take(&text, false);
        end = (unsigned char)*end < ' ' || byte_is_one_of(*end, ";#[\"'") ? NULL : end + 1;
    }
    return end;
}

/* Writes the URL as the lines of [ratemap]. Returns their end, or NULL. */
static char *write_lines(char *end, struct span rest)
{
    struct span name = span_cut(&rest, '?');

    if (name.length > 1 && name.start[0] != '/' && name.start[name.length - 1] == '/')
        name.length--;
    end = stpcpy(end, "region=");
    end = name.length > 0 ? append_decoded(end, name) : stpcpy(end, default_name().text);
    while (end && rest.length > 0) {
        struct span pair = span_cut(&rest, '&'), value = pair;
        bool is_keys = span_is(span_cut(&value, '='), "keys");

        end = append_decoded(stpcpy(end, is_keys ? "\ndynamic_" : "\n"), pair);
    }
    return end;
}

bool read_region_url(const char *url, bool reads_accounts, struct region_settings *region,
                     struct messages *warnings, ratemap_error *error)
{
    char lines[3 * URL_BYTES_MAX]; /* "keys&" grows the most, to 13 bytes */
    bool fits = strlen(url) <= URL_BYTES_MAX;
    char *end = fits ? write_lines(lines, span_of(url + strlen(SCHEME))) : NULL;

    if (!end)
        return fail(error, RATEMAP_ERR_CONFIG, "%s: %s", format_path(url).text,
                    fits ? "a URL cannot hold a control character, a quote, ; # or ["
                         : "a URL has at most 4096 bytes");

    struct source source = {url, {lines, (size_t)(end - lines)}, warnings, error, .is_url = true};
    struct ini ini = ini_start(&source);
    return read_ratemap_section(&ini, reads_accounts, region);
}
