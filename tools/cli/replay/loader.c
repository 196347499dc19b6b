#include "replay/loader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "json.h"
#include "output.h"
#include "replay/event_line.h"
#include "replay/progress.h"
#include "replay/text.h"

#define SKIPS_REPORTED 5
#define LOG_FORMATS                                                                                \
    "a Common, Combined or JSON-lines access log, a log of HAProxy, AWS ALB or Envoy, a W3C log"

/* This share of a log's requests may be too damaged to show their format. */
#define DAMAGED_PERCENT_MAX 1

static void skip(struct loader *loader, const char *why)
{
    if (++loader->skipped > SKIPS_REPORTED)
        return;
    progress_clear();
    print_error("%s:%" PRIu64 ": skipped: %s", loader->file_name, loader->line.number, why);
}

static bool set_input_kind(struct loader *loader, enum input_kind kind)
{
    enum input_kind earlier = loader->kind;

    if (loader->file_kind == kind)
        return true;
    loader->kind = loader->file_kind = kind;
    if (earlier == kind || loader->take_request)
        return true;

    progress_clear();
    if (earlier != INPUT_UNKNOWN)
        return print_error("%s %s, unlike the earlier files; replay logs and events separately",
                           loader->file_name,
                           kind == INPUT_LOG ? "is an access log" : "contains events");
    if (kind == INPUT_EVENTS)
        return !loader->requires_log ||
               print_error("--html needs an access log, but %s contains events", loader->file_name);
    return traffic_start(&loader->traffic, loader->map,
                         loader->has_fixed_policies ? &loader->policies : NULL);
}

static bool run_event(struct loader *loader, const struct event *event)
{
    if (!loader->has_fixed_policies &&
        !policy_list_find(&loader->policies, loader->map, event->policy)) {
        skip(loader, loader->policies.error);
        return true;
    }
    if (!set_input_kind(loader, INPUT_EVENTS))
        return false;

    ratemap_decision decision;
    ratemap_request request = {.key = event->key,
                               .key_len = strlen(event->key),
                               .cost = event->cost,
                               .flags = RATEMAP_AT,
                               .now_ns = event->time_ns};
    int status = policy_list_check(&loader->policies, request, &decision, NULL);
    if (status < 0) {
        skip(loader, ratemap_strerror(status));
        return true;
    }

    loader->events.requests++;
    loader->events.denied += status != RATEMAP_OK;
    if (loader->prints_decisions)
        json_print(json_for_decision(&decision, event->key, request.key_len));
    return true;
}

/* If the line is not a valid event either, `log_error` is reported when it is not NULL. */
static bool read_event(struct loader *loader, const char *log_error)
{
    struct event event;
    const char *error = event_parse(&loader->line, &event);

    if (error)
        skip(loader, log_error ? log_error : error);
    return error || !event.policy || run_event(loader, &event);
}

static bool is_blank_or_comment(struct line_reader *line)
{
    if (*skip_blanks(line->text) == '\xc2')
        replace_nbsp(line->text);

    const char *text = skip_blanks(line->text);
    return *text == '#' || (text == line->text + line->length && !line->is_truncated);
}

static bool may_be_event(const struct loader *loader)
{
    return loader->file_kind == INPUT_UNKNOWN && !loader->take_request &&
           !log_parser_is_told_format(&loader->parser) && !loader->parser.has_w3c &&
           *skip_blanks(loader->line.text) != '{';
}

static const char *add_request(struct loader *loader)
{
    struct logged_response response;

    if (loader->take_request) {
        loader->take_request(loader->context, &loader->parser);
        return NULL;
    }
    if (loader->traffic.needs_response)
        response = log_response_read(&loader->parser);
    return traffic_add(&loader->traffic, &loader->parser.entry,
                       loader->traffic.needs_response ? &response : NULL);
}

static bool read_line(struct loader *loader)
{
    struct line_reader *line = &loader->line;
    struct log_parser *parser = &loader->parser;

    if (loader->file_kind == INPUT_EVENTS)
        return read_event(loader, NULL);
    if (is_blank_or_comment(line)) {
        log_parser_read_comment(parser, skip_blanks(line->text));
        return read_event(loader, NULL);
    }

    const char *error = log_parser_read(parser, line);
    if (parser->has_unread_request && loader->unread_requests++ == 0)
        loader->first_unread_line = line->number;
    if (error && may_be_event(loader))
        return read_event(loader,
                          parser->has_unread_request || strpbrk(line->text, "\"[") ? error : NULL);

    if (!error && !set_input_kind(loader, INPUT_LOG))
        return false;
    error = error ? error : add_request(loader);
    loader->log_requests += !error;
    if (error)
        skip(loader, error);
    return true;
}

static bool read_lines(struct loader *loader)
{
    struct line_reader *line = &loader->line;

    while (line_reader_next(line)) {
        if (!read_line(loader))
            return false;
        if (++loader->line_count % PROGRESS_EVERY == 0 && loader->kind == INPUT_LOG)
            progress_show("reading", loader->line_count,
                          loader->bytes_before + input_position(&line->input), loader->total_bytes);
    }
    loader->bytes_before += input_position(&line->input);
    progress_clear();
    return !line->input.error ||
           print_error("cannot read %s: %s", loader->file_name, line->input.error);
}

/* Some lines of an unknown format may match a known one. A report on only those would mislead. */
static bool is_format_known(const struct loader *loader, uint64_t requests)
{
    uint64_t unread = loader->unread_requests;

    return log_parser_is_told_format(&loader->parser) || unread <= 1 ||
           unread * 100 <= (requests + unread) * DAMAGED_PERCENT_MAX ||
           print_error("%s: %" PRIu64 " of %" PRIu64 " requests are not clearly in a known format, "
                       "starting at line %" PRIu64 "; give the nginx log_format or Apache "
                       "LogFormat with --log-format, or a name such as --log-format combined to "
                       "skip them",
                       loader->file_name, unread, requests + unread, loader->first_unread_line);
}

static bool read_file(struct loader *loader, const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return print_error("cannot read %s: %s", path, strerror(errno));

    loader->file_name = is_stdin ? "stdin" : path;
    loader->file_kind = INPUT_UNKNOWN;
    loader->unread_requests = 0;
    log_parser_start_file(&loader->parser);
    line_reader_init(&loader->line, fd);

    uint64_t requests_before = loader->log_requests;
    bool ok = read_lines(loader) && is_format_known(loader, loader->log_requests - requests_before);
    line_reader_close(&loader->line);
    if (!is_stdin)
        close(fd);
    return ok;
}

/* Returns 0 if any input is not a regular file. */
static uint64_t total_file_size(char *const *paths, size_t count)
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

static const char *advice_for(const struct loader *loader)
{
    if (log_parser_is_told_format(&loader->parser))
        return "no line matches --log-format";
    return loader->take_request ? "no valid lines were found; expected " LOG_FORMATS
                                  "; for any other format, give --log-format"
                                : "no valid lines were found; expected " LOG_FORMATS
                                  ", or event lines; for any other format, give --log-format";
}

bool loader_read_files(struct loader *loader, char *const *paths, size_t count)
{
    loader->total_bytes = total_file_size(paths, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t skipped_before = loader->skipped;
        if (!read_file(loader, paths[i]))
            return false;
        if (count > 1 && loader->file_kind == INPUT_UNKNOWN && loader->skipped > skipped_before)
            print_error("no valid lines in %s", loader->file_name);
    }

    bool is_unrecognized = loader->kind == INPUT_UNKNOWN && loader->skipped > 0;
    const char *advice = advice_for(loader);
    if (loader->skipped > SKIPS_REPORTED)
        print_error("%" PRIu64 " more lines were skipped%s%s", loader->skipped - SKIPS_REPORTED,
                    is_unrecognized ? ", and " : "", is_unrecognized ? advice : "");
    else if (is_unrecognized)
        print_error("%s", advice);
    return true;
}
