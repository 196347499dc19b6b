#include <stdlib.h>

#include "arguments.h"
#include "config.h"
#include "json.h"
#include "replay/alloc.h"
#include "replay/loader.h"
#include "replay/progress.h"
#include "replay/report_html.h"
#include "replay/required_limit.h"
#include "text.h"

struct files {
    char *const *paths;
    size_t count;
};

static void print_summary(const struct reader *reader, bool as_json)
{
    uint64_t requests = reader->events.requests, denied = reader->events.denied;

    if (!as_json) {
        printf("%" PRIu64 " requests: %" PRIu64 " allowed, %" PRIu64 " denied; %" PRIu64
               " lines skipped\n",
               requests, requests - denied, denied, reader->skipped);
        return;
    }

    json_object *summary = json_object_new_object();
    json_add_count(summary, "requests", requests);
    json_add_count(summary, "allowed", requests - denied);
    json_add_count(summary, "denied", denied);
    json_add_count(summary, "skipped", reader->skipped);
    json_print(summary);
}

static bool try_log(struct reader *reader, const struct arguments *arguments, struct files files)
{
    const char *page = arguments->options[OPTION_HTML];
    struct traffic *traffic = &reader->traffic;
    struct trial trial;
    struct report report;

    progress_show("sorting", traffic->request_count, 0, 0);
    traffic_finish(traffic);
    if (!trial_run(&trial, traffic, reader->prints_decisions))
        return false;
    demand_measure(traffic);
    report_make(&report, traffic, &trial, reader->skipped);
    progress_clear();

    for (size_t i = 0; i < report.note_count; i++)
        complain("note: %s", report.notes[i].text);
    if (!reader->prints_decisions)
        (arguments->options[OPTION_JSON] ? report_print_json : report_print)(&report);

    bool ok = !page || page_write(page, &report, files.paths, files.count);
    report_free(&report);
    return ok;
}

static bool replay_all(struct reader *reader, const struct arguments *arguments)
{
    static char dash[] = "-", *const standard_input[] = {dash};
    const char *only = arguments->options[OPTION_POLICY], *page = arguments->options[OPTION_HTML];
    struct files files = {arguments->operands, (size_t)arguments->operand_count};

    if (files.count == 0)
        files = (struct files){standard_input, 1};
    reader->has_fixed_policies = only != NULL;
    reader->prints_decisions = arguments->options[OPTION_DECISIONS] != NULL;
    reader->wants_log = page != NULL;

    if (only && !policy_list_find(&reader->policies, reader->map, only))
        return complain("%s", reader->policies.fault);
    if ((page && !page_may_replace(page)) || !reader_read(reader, files.paths, files.count))
        return false;
    if (reader->traffic.request_count > 0)
        return try_log(reader, arguments, files);
    if (page)
        return complain("cannot write an HTML report: the input has no requests");

    if (!reader->prints_decisions)
        print_summary(reader, arguments->options[OPTION_JSON] != NULL);
    return reader->skipped == 0 || reader->events.requests > 0;
}

static int replay(const struct arguments *arguments)
{
    struct reader *reader = allocate(1, sizeof *reader);

    reader->map = open_config(arguments, RATEMAP_OPEN_PRIVATE);
    bool ok = reader->map && replay_all(reader, arguments);

    traffic_free(&reader->traffic);
    ratemap_close(reader->map);
    free(reader);
    return ok ? EXIT_DONE : EXIT_ERROR;
}

const struct command replay_command = {
    .name = "replay",
    .synopsis = "-c FILE [LOG...] [--policy P] [--html FILE] [--decisions]",
    .summary = "simulate the policies on access logs or recorded events",
    .details =
        "Runs access logs (Common, Combined or JSON lines, plain or gzip) through the routes in\n"
        "time order. Reports the denials, the affected clients, and the smallest limits that\n"
        "leave 99% and 100% of clients unaffected. Does not use the live region.\n\n"
        "Lines of the form `SECONDS POLICY[,POLICY...] KEY [COST]` are events, which run in\n"
        "input order. Reads standard input if LOG is - or absent. Invalid lines are skipped\n"
        "and counted, and the first five are reported.",
    .options = TAKES(OPTION_DECISIONS) | TAKES(OPTION_POLICY) | TAKES(OPTION_HTML),
    .operand_count = ANY_OPERANDS,
    .run = replay,
};
