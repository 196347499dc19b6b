#include "config/ini.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "config/list_file.h"

#define COMMENT_MARKS ";#"
#define QUOTES        "\"'"

struct word_list {
    char text[256];
};

static void list_word(struct word_list *list, const char *word, size_t index, size_t count)
{
    size_t used = strlen(list->text);
    const char *separator = index + 1 == count ? " or " : ", ";
    snprintf(list->text + used, sizeof list->text - used, "%s%s", index ? separator : "", word);
}

/* If the [redis] header is missing or mistyped, its passwords can end up in any section. */
static bool may_hold_password(struct span text)
{
    static const char *const markers[] = {"://", "@", "pass", "pwd", "secret"};

    for (size_t at = 0; at < text.length; at++) {
        for (size_t i = 0; i < COUNT_OF(markers); i++) {
            size_t length = strlen(markers[i]);
            if (length <= text.length - at &&
                span_is(span_head(span_tail(text, at), length), markers[i]))
                return true;
        }
    }
    return false;
}

/* The quoted text, or `placeholder` if the text may contain a password. */
static struct formatted quote_unless_secret(struct span text, const char *placeholder)
{
    struct formatted out;

    if (!may_hold_password(text))
        return format_quoted(text);
    snprintf(out.text, sizeof out.text, "%s", placeholder);
    return out;
}

struct entry_message {
    char text[sizeof(ratemap_error)];
};

PRINTF_LIKE(2, 0)
static struct entry_message describe_entry(const struct entry *entry, const char *format,
                                           va_list arguments)
{
    struct entry_message out;
    size_t used = (size_t)snprintf(out.text, sizeof out.text, "%.64s %s ", entry->key,
                                   quote_unless_secret(entry->value, "on this line").text);

    vsnprintf(out.text + used, sizeof out.text - used, format, arguments);
    return out;
}

bool fail_entry(const struct source *source, const struct entry *entry, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fail_at(source, entry->line, "%s", describe_entry(entry, format, arguments).text);
    va_end(arguments);
    return false;
}

void warn_entry(const struct source *source, const struct entry *entry, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    warn_at(source, entry->line, "%s", describe_entry(entry, format, arguments).text);
    va_end(arguments);
}

bool is_name(struct span text)
{
    return text.length >= 1 && text.length <= RATEMAP_NAME_MAX && span_is_made_of(text, "._-");
}

struct ini ini_start(const struct source *source)
{
    return (struct ini){.source = source, .rest = source->text};
}

static struct span take_line(struct ini *ini)
{
    ini->line++;
    return list_take_raw_line(&ini->rest);
}

static bool starts_with_any(struct span text, const char *marks)
{
    return text.length > 0 && text.start[0] != '\0' && strchr(marks, text.start[0]);
}

/* The index of the quote that closes the one at `opening`, or `opening` if there is none. Only a
 * comment may follow it, so a quote inside a password is an ordinary character. */
static size_t closing_quote(struct span line, size_t opening)
{
    for (size_t at = opening + 1; at < line.length; at++) {
        if (line.start[at] != line.start[opening])
            continue;

        size_t space = span_space(span_tail(line, at + 1));
        struct span rest = span_tail(line, at + 1 + space);
        if (rest.length == 0 || (space > 0 && starts_with_any(rest, COMMENT_MARKS)))
            return at;
    }
    return opening;
}

/* A comment cannot start inside quotes. They may enclose a whole value, or its last words. */
static struct span without_comment(struct span line)
{
    size_t equals = span_find(line, '=');
    bool may_quote = true;

    for (size_t at = 0; at < line.length; at++) {
        size_t space = span_space(span_tail(line, at));
        at += space;

        struct span rest = span_tail(line, at);
        if ((at == 0 || space > 0) && starts_with_any(rest, COMMENT_MARKS))
            return span_head(line, at);
        if (may_quote && at > equals && (at == equals + 1 || space > 0) &&
            starts_with_any(rest, QUOTES)) {
            at = closing_quote(line, at);
            may_quote = false;
        }
    }
    return line;
}

static struct span cut_at_comment_mark(struct span *rest)
{
    return span_cut(rest, span_find(*rest, ';') < span_find(*rest, '#') ? ';' : '#');
}

struct span entry_comment(const struct source *source, const struct entry *entry)
{
    if (entry->line == 0 || !source->warnings)
        return span_of("");

    size_t end = (size_t)(entry->value.start - source->text.start) + entry->value.length;
    struct span rest = take_line(&(struct ini){.rest = span_tail(source->text, end)});

    cut_at_comment_mark(&rest);
    return cut_at_comment_mark(&rest);
}

/* Reads the next line that is not blank or a comment. `line` is empty at the end of the text. */
static bool read_line(struct ini *ini, struct span *line)
{
    *line = span_head(ini->rest, 0);
    while (line->length == 0 && ini->rest.length > 0) {
        struct span whole = take_line(ini);
        if (span_find(whole, '\0') < whole.length)
            return fail_at(ini->source, ini->line, "there is a NUL byte; save the file as UTF-8");
        *line = span_trim(without_comment(whole));
    }
    return true;
}

bool ini_read_section(struct ini *ini, struct section *section)
{
    struct span line;

    *section = (struct section){0};
    if (!read_line(ini, &line))
        return false;
    if (line.length == 0)
        return true;
    if (line.start[0] != '[')
        return fail_at(ini->source, ini->line,
                       "%s is outside any section; put [ratemap] or [policy NAME] above it",
                       quote_unless_secret(line, "this line").text);
    if (line.start[line.length - 1] != ']')
        return fail_at(ini->source, ini->line,
                       "%s does not end with ]; write [policy NAME] alone on its line",
                       quote_unless_secret(line, "this line").text);

    struct span header = span_trim(span_tail(span_head(line, line.length - 1), 1));
    if (span_find(header, '=') < header.length && may_hold_password(header))
        return fail_at(
            ini->source, ini->line,
            "this section header contains a key; put each KEY = VALUE on a line of its own");

    size_t kind = 0;
    while (kind < header.length && span_space(span_tail(header, kind)) == 0)
        kind++;
    *section =
        (struct section){span_head(header, kind), span_trim(span_tail(header, kind)), ini->line};
    return true;
}

void ini_skip_entries(struct ini *ini)
{
    for (struct ini ahead = *ini; ahead.rest.length > 0; *ini = ahead) {
        struct span line = span_trim(take_line(&ahead));
        if (line.length > 0 && line.start[0] == '[')
            return;
    }
}

bool ini_seek_section(struct ini *ini, const char *kind, struct section *section)
{
    for (ini_skip_entries(ini); ini->rest.length > 0; ini_skip_entries(ini)) {
        if (ini_read_section(ini, section) && span_is(section->kind, kind))
            return true;
    }
    return false;
}

static bool fail_unknown_key(const struct ini *ini, struct span key, const struct entry *entries,
                             size_t count)
{
    struct word_list known = {""};
    for (size_t i = 0; i < count; i++)
        list_word(&known, entries[i].key, i, count);
    return fail_at(ini->source, ini->line, "unknown key %s; this section takes %s",
                   ini->hides_lines ? "on this line"
                                    : quote_unless_secret(key, "on this line").text,
                   known.text);
}

static struct entry *find_entry(struct span key, struct entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (span_is(key, entries[i].key))
            return &entries[i];
    }
    return NULL;
}

static bool store_entry(const struct ini *ini, struct span line, struct entry *entries,
                        size_t count)
{
    size_t equals = span_find(line, '=');
    if (equals == line.length)
        return fail_at(ini->source, ini->line, "%s has no =; write KEY = VALUE",
                       ini->hides_lines ? "this line"
                                        : quote_unless_secret(line, "this line").text);

    struct span key = span_trim(span_head(line, equals));
    struct entry *entry = find_entry(key, entries, count);
    if (!entry)
        return fail_unknown_key(ini, key, entries, count);
    if (entry->line != 0)
        return fail_at(ini->source, ini->line, "%s is already set on line %u; keep one of them",
                       entry->key, entry->line);

    entry->value = span_unquoted(span_trim(span_tail(line, equals + 1)));
    if (entry->value.length == 0)
        return fail_at(
            ini->source, ini->line,
            "%s has no value; give it one, in quotes if it starts with ; or #, or remove the line",
            entry->key);
    entry->line = ini->line;
    return true;
}

/* "limit = 10/s ; burst = 20". A longer comment is probably prose. */
static void warn_about_settings_in_comments(const struct source *source, struct entry *entries,
                                            size_t count)
{
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        struct span value = entry_comment(source, entry);
        const struct entry *lost = find_entry(span_trim(span_cut(&value, '=')), entries, count);

        if (lost && lost->line == 0 && span_word(&value, "").length > 0 &&
            span_trim(value).length == 0)
            warn_at(source, entry->line,
                    "%s is in a comment, so it is not set; put it on a line of its own", lost->key);
    }
}

bool ini_read_entries(struct ini *ini, struct entry *entries, size_t count)
{
    for (;;) {
        struct ini ahead = *ini;
        struct span line;
        if (!read_line(&ahead, &line))
            return ini->skips_bad_lines;
        if (line.length == 0 || line.start[0] == '[')
            break;
        *ini = ahead;
        if (!store_entry(ini, line, entries, count) && !ini->skips_bad_lines)
            return false;
    }
    warn_about_settings_in_comments(ini->source, entries, count);
    return true;
}

/* An ordinary comment has a space after its mark, and a quoted value cannot have been cut. */
void warn_if_comment_cuts(const struct source *source, const struct entry *entry)
{
    struct span comment = entry_comment(source, entry);

    if (comment.length > 0 && span_space(comment) == 0 &&
        !starts_with_any((struct span){entry->value.start - 1, 1}, QUOTES))
        warn_at(source, entry->line,
                "%s ends where a space and %c start a comment; put the whole value in quotes",
                entry->key, comment.start[-1]);
}

bool entry_choose(const struct source *source, const struct entry *entry,
                  const char *const *choices, size_t count, size_t *chosen)
{
    struct word_list known = {""};

    if (entry->line == 0)
        return true;
    for (size_t i = 0; i < count; i++) {
        if (span_is(entry->value, choices[i])) {
            *chosen = i;
            return true;
        }
        list_word(&known, choices[i], i, count);
    }
    return fail_entry(source, entry, "is unknown; write %s", known.text);
}

bool entry_flag(const struct source *source, const struct entry *entry, enum flag *flag)
{
    struct span value = entry->value;

    if (entry->line == 0)
        *flag = FLAG_UNSET;
    else if (span_is(value, "true") || span_is(value, "yes") || span_is(value, "on"))
        *flag = FLAG_TRUE;
    else if (span_is(value, "false") || span_is(value, "no") || span_is(value, "off"))
        *flag = FLAG_FALSE;
    else
        return fail_entry(source, entry, "is unknown; write true or false");
    return true;
}
