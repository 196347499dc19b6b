#include "replay/loader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "json.h"
#include "replay/event_line.h"
#include "replay/progress.h"
#include "replay/quoted_string.h"
#include "text.h"

#define SKIPS_NAMED 5
#define FORMATS     "a Common, Combined or JSON-lines access log, or event lines"

static void skip(struct reader *reader, const char *why)
{
    if (++reader->skipped > SKIPS_NAMED)
        return;
    progress_clear();
    complain("%s:%" PRIu64 ": skipped: %s", reader->file_name, reader->line.number, why);
}

static bool settle_kind(struct reader *reader, enum input_kind kind)
{
    enum input_kind earlier = reader->kind;

    if (reader->file_kind == kind)
        return true;
    reader->kind = reader->file_kind = kind;
    if (earlier == kind)
        return true;

    progress_clear();
    if (earlier != INPUT_UNKNOWN)
        return complain("%s %s, unlike the earlier files; replay logs and events separately",
                        reader->file_name,
                        kind == INPUT_LOG ? "is an access log" : "contains events");
    if (kind == INPUT_EVENTS)
        return !reader->wants_log ||
               complain("--html needs an access log, but %s contains events", reader->file_name);
    return traffic_start(&reader->traffic, reader->map,
                         reader->has_fixed_policies ? &reader->policies : NULL);
}

static bool run_event(struct reader *reader, const struct event *event)
{
    if (!reader->has_fixed_policies &&
        !policy_list_find(&reader->policies, reader->map, event->policy)) {
        skip(reader, reader->policies.fault);
        return true;
    }
    if (!settle_kind(reader, INPUT_EVENTS))
        return false;

    ratemap_decision decision;
    size_t key_len = strlen(event->key);
    ratemap_request terms = {NULL,       event->key,     key_len, event->cost,
                             RATEMAP_AT, event->time_ns, {0}};
    int status = policy_list_check(&reader->policies, terms, &decision, NULL);
    if (status < 0) {
        skip(reader, ratemap_strerror(status));
        return true;
    }

    reader->events.requests++;
    reader->events.denied += status != RATEMAP_OK;
    if (reader->prints_decisions)
        json_print(json_for_decision(&decision, event->key, key_len));
    return true;
}

/* `log_fault` is what to say instead if it is no event either. */
static bool read_event(struct reader *reader, const char *log_fault)
{
    struct event event;
    const char *fault = event_parse(&reader->line, &event);

    if (fault)
        skip(reader, log_fault ? log_fault : fault);
    return fault || !event.policy || run_event(reader, &event);
}

/* Blank, or a comment. */
static bool has_nothing_to_say(struct lines *line)
{
    if (*skip_blanks(line->text) == '\xc2')
        lines_plain_spaces(line);

    const char *text = skip_blanks(line->text);
    return *text == '#' || (text == line->text + line->length && !line->is_cut);
}

static bool read_line(struct reader *reader)
{
    struct lines *line = &reader->line;

    if (reader->file_kind == INPUT_EVENTS || has_nothing_to_say(line))
        return read_event(reader, NULL);

    bool is_json = *skip_blanks(line->text) == '{';
    const char *fault = entry_parse(line, &reader->entry);
    if (fault && reader->file_kind == INPUT_UNKNOWN && !is_json)
        return read_event(reader, strpbrk(line->text, "\"[") ? fault : NULL);

    if (!fault && !settle_kind(reader, INPUT_LOG))
        return false;
    fault = fault ? fault : traffic_add(&reader->traffic, &reader->entry);
    if (fault)
        skip(reader, fault);
    return true;
}

static bool read_lines(struct reader *reader)
{
    struct lines *line = &reader->line;

    while (lines_next(line)) {
        if (!read_line(reader))
            return false;
        if (++reader->line_count % PROGRESS_EVERY == 0 && reader->kind == INPUT_LOG)
            progress_show("reading", reader->line_count,
                          reader->bytes_before + input_position(&line->input),
                          reader->bytes_in_all);
    }
    reader->bytes_before += input_position(&line->input);
    progress_clear();
    return !line->input.fault ||
           complain("cannot read %s: %s", reader->file_name, line->input.fault);
}

static bool read_file(struct reader *reader, const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return complain("cannot read %s: %s", path, strerror(errno));

    reader->file_name = is_stdin ? "stdin" : path;
    reader->file_kind = INPUT_UNKNOWN;
    lines_start(&reader->line, fd);

    bool ok = read_lines(reader);
    lines_end(&reader->line);
    if (!is_stdin)
        close(fd);
    return ok;
}

/* 0 if one is a pipe. */
static uint64_t size_of_all(char *const *paths, size_t count)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < count; i++) {
        struct stat status;
        int result =
            strcmp(paths[i], "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(paths[i], &status);
        if (result != 0 || !S_ISREG(status.st_mode))
            return 0;
        bytes += (uint64_t)status.st_size;
    }
    return bytes;
}

bool reader_read(struct reader *reader, char *const *paths, size_t count)
{
    reader->bytes_in_all = size_of_all(paths, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t skipped_before = reader->skipped;
        if (!read_file(reader, paths[i]))
            return false;
        if (count > 1 && reader->file_kind == INPUT_UNKNOWN && reader->skipped > skipped_before)
            complain("no valid lines in %s", reader->file_name);
    }

    bool is_foreign = reader->kind == INPUT_UNKNOWN && reader->skipped > 0;
    if (reader->skipped > SKIPS_NAMED)
        complain("%" PRIu64 " more lines were skipped%s", reader->skipped - SKIPS_NAMED,
                 is_foreign ? ", and no valid lines were found; expected " FORMATS : "");
    else if (is_foreign)
        complain("no valid lines were found; expected " FORMATS);
    return true;
}
