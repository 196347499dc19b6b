/* How messages print the user's text: what is escaped, and where long text is cut. */
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "support/criterion_helpers.h"

SUITE(error_text);

static void expect_printed_as(const char *text, const char *expected)
{
    ratemap_error error;
    struct formatted path = format_path(text), value = format_quoted(span_of(text));
    char quoted[128];

    snprintf(quoted, sizeof quoted, "\"%s\"", expected);
    fail(&error, RATEMAP_ERR_CONFIG, "%s", text);
    cr_expect_str_eq(error.message, expected);
    cr_expect_str_eq(path.text, expected);
    cr_expect_str_eq(value.text, quoted);
}

Test(error_text, valid_utf8_is_printed_as_text)
{
    static const char *const texts[] = {"",   " a~",  "¡café", "“лимит”",
                                        "حد", "制限", "🚦",     "\xf4\x8f\xbf\xbd"};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_printed_as(texts[i], texts[i]);
}

Test(error_text, control_and_invisible_characters_are_escaped)
{
    expect_printed_as("é\n\t\x1b\x7f", "é\\x0a\\x09\\x1b\\x7f");
    expect_printed_as("\xc2\x9b", "\\xc2\\x9b");          /* a C1 control */
    expect_printed_as("\xc2\xa0", "\\xc2\\xa0");          /* no-break space */
    expect_printed_as("\xe2\x80\xaf", "\\xe2\\x80\\xaf"); /* narrow no-break space */
    expect_printed_as("\xe2\x80\x8b", "\\xe2\\x80\\x8b"); /* zero-width space */
    expect_printed_as("\xe2\x80\xae\xe2\x80\xac", "\\xe2\\x80\\xae\\xe2\\x80\\xac"); /* override */
    expect_printed_as("\xe2\x81\xa6\xe2\x81\xa9", "\\xe2\\x81\\xa6\\xe2\\x81\\xa9"); /* isolate */
    expect_printed_as("\xef\xbb\xbf", "\\xef\\xbb\\xbf"); /* byte-order mark */
    cr_expect_eq(strcmp(format_quoted((struct span){"a\0b", 3}).text, "\"a\\x00b\""), 0);
}

Test(error_text, invalid_utf8_is_escaped_and_the_text_after_it_is_not)
{
    expect_printed_as("caf\xe9 é", "caf\\xe9 é");                           /* Latin-1 */
    expect_printed_as("\xa9\xa9é", "\\xa9\\xa9é");                          /* no first byte */
    expect_printed_as("\xe5\x88é\xf0\x9f", "\\xe5\\x88é\\xf0\\x9f");        /* incomplete */
    expect_printed_as("\xc0\xaf\xe0\x83\xa9", "\\xc0\\xaf\\xe0\\x83\\xa9"); /* overlong */
    expect_printed_as("\xed\xa0\x80", "\\xed\\xa0\\x80");                   /* a surrogate */
    expect_printed_as("\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80");          /* above U+10FFFF */
    expect_printed_as("\xf8\x9f\x9a\xa6", "\\xf8\\x9f\\x9a\\xa6");
    cr_expect_eq(strcmp(format_quoted((struct span){"é", 1}).text, "\"\\xc3\""), 0);
}

struct repeated {
    char text[4096];
};

static struct repeated repeat(const char *before, const char *unit, size_t count, const char *after)
{
    struct repeated out;
    char *end = stpcpy(out.text, before);

    while (count-- > 0)
        end = stpcpy(end, unit);
    stpcpy(end, after);
    return out;
}

Test(error_text, truncation_never_cuts_a_character_or_its_escape)
{
    static const char *const characters[][2] = {
        {"é", "é"}, {"制", "制"}, {"🚦", "🚦"}, {"\xe2\x80\x8b", "\\xe2\\x80\\x8b"}};

    for (size_t i = 0; i < COUNT_OF(characters); i++) {
        const char *raw = characters[i][0], *printed = characters[i][1];
        size_t width = strlen(printed);

        /* The padding moves the cut to each byte of the character in turn. */
        for (size_t shift = 0; shift < width; shift++) {
            struct repeated pad = repeat("", "x", shift, ""), quote = repeat("\"", "x", shift, "");
            struct repeated text = repeat(pad.text, raw, 300, pad.text);
            ratemap_error error;

            fail(&error, RATEMAP_ERR_CONFIG, "%s", text.text);
            cr_expect_eq(
                strcmp(error.message, repeat(pad.text, printed, (511 - shift) / width, "").text), 0,
                "%s", error.message);

            struct formatted quoted = format_quoted(span_of(text.text)),
                             path = format_path(text.text);
            cr_expect_eq(strcmp(quoted.text,
                                repeat(quote.text, printed, (71 - shift) / width, "...\"").text),
                         0, "%s", quoted.text);
            cr_expect_eq(
                strcmp(path.text, repeat("...", printed, (196 - shift) / width, pad.text).text), 0,
                "%s", path.text);
        }
    }
}
