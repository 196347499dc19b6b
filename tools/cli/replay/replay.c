/* `ratemap replay`: loads the input, runs the simulation and prints the report. */
#include <stdlib.h>

#include "arguments.h"
#include "json.h"
#include "output.h"
#include "policy_file.h"
#include "replay/alloc.h"
#include "replay/impact.h"
#include "replay/loader.h"
#include "replay/progress.h"
#include "replay/report_html.h"
#include "replay/required_limit.h"

struct files {
    char *const *paths;
    size_t count;
};

static void print_summary(const struct loader *loader, bool as_json)
{
    uint64_t requests = loader->events.requests, denied = loader->events.denied;

    if (!as_json) {
        printf("%" PRIu64 " requests: %" PRIu64 " allowed, %" PRIu64 " denied; %" PRIu64
               " lines skipped\n",
               requests, requests - denied, denied, loader->skipped);
        return;
    }

    json_object *summary = json_object_new_object();
    json_add_count(summary, "requests", requests);
    json_add_count(summary, "allowed", requests - denied);
    json_add_count(summary, "denied", denied);
    json_add_count(summary, "skipped", loader->skipped);
    json_print(summary);
}

static bool simulate_log(struct loader *loader, const struct arguments *arguments,
                         struct files files)
{
    const char *html_path = arguments->options[OPTION_HTML];
    struct traffic *traffic = &loader->traffic;
    struct simulation simulation;
    struct report report;

    progress_show("sorting", traffic->request_count, 0, 0);
    traffic_finish(traffic);
    if (!traffic_can_simulate(traffic) ||
        !simulation_run(&simulation, traffic, loader->prints_decisions))
        return false;
    if (!required_limits_compute(traffic) ||
        ((html_path || !loader->prints_decisions) && !impacts_compute(traffic)))
        return false;
    report_init(&report, traffic, &simulation, loader->skipped);
    progress_clear();

    for (size_t i = 0; i < report.note_count; i++)
        print_error("note: %s", report.notes[i].text);
    if (!loader->prints_decisions)
        (arguments->options[OPTION_JSON] ? report_print_json : report_print_text)(&report);

    bool ok = !html_path || report_write_html(html_path, &report, files.paths, files.count);
    report_free(&report);
    return ok;
}

static bool replay_all(struct loader *loader, const struct arguments *arguments)
{
    static char dash[] = "-", *const standard_input[] = {dash};
    const char *policies = arguments->options[OPTION_POLICY];
    const char *html_path = arguments->options[OPTION_HTML];
    struct files files = {arguments->operands, (size_t)arguments->operand_count};

    if (files.count == 0)
        files = (struct files){standard_input, 1};
    loader->has_fixed_policies = policies != NULL;
    loader->prints_decisions = arguments->options[OPTION_DECISIONS] != NULL;
    loader->requires_log = html_path != NULL;

    const char *error = log_parser_init(&loader->parser, arguments->options[OPTION_LOG_FORMAT]);
    if (error)
        return print_error("--log-format: %s", error);
    if (policies && !policy_list_find(&loader->policies, loader->map, policies))
        return print_error("%s", loader->policies.error);
    if ((html_path && !report_html_can_overwrite(html_path)) ||
        !loader_read_files(loader, files.paths, files.count))
        return false;
    if (loader->traffic.request_count > 0)
        return simulate_log(loader, arguments, files);
    if (html_path)
        return print_error("cannot write an HTML report: the input has no requests");

    if (!loader->prints_decisions)
        print_summary(loader, arguments->options[OPTION_JSON] != NULL);
    return loader->skipped == 0 || loader->events.requests > 0;
}

static int replay(const struct arguments *arguments)
{
    struct loader *loader = xcalloc(1, sizeof *loader);

    loader->map = open_policy_file(arguments, RATEMAP_OPEN_PRIVATE);
    if (loader->map)
        print_warnings(loader->map);

    bool ok = loader->map && replay_all(loader, arguments);

    traffic_free(&loader->traffic);
    ratemap_close(loader->map);
    free(loader);
    return ok ? EXIT_OK : EXIT_ERROR;
}

const struct command replay_command = {
    .name = "replay",
    .synopsis = "-c FILE [LOG...] [--log-format FORMAT] [--policy P] [--html FILE] [--decisions]",
    .summary = "simulate the policies on access logs or recorded events",
    .details =
        "Runs access logs through the routes in time order. Reports the denials, the affected\n"
        "clients, and the smallest limits that leave 99% and 100% of clients unaffected, with\n"
        "the shares of requests and clients that each would deny. Takes the status, host, user\n"
        "agent and response time from the log. In-flight limits need that time. Does not use\n"
        "the live region.\n\n"
        "Reads Common, Combined, JSON-lines, HAProxy, AWS ALB, W3C, Envoy and Cloudflare logs,\n"
        "plain or gzip, also when Docker or syslog has wrapped the lines. For any other format,\n"
        "copy it from the server's configuration: --log-format '$remote_addr [$msec] $uri'.\n\n"
        "Lines of the form `SECONDS POLICY[,POLICY...] KEY [COST]` are events, which run in\n"
        "input order. Reads standard input if LOG is - or absent. Invalid lines are skipped\n"
        "and counted, and the first five are reported.",
    .options = TAKES(OPTION_DECISIONS) | TAKES(OPTION_POLICY) | TAKES(OPTION_HTML) |
               TAKES(OPTION_LOG_FORMAT),
    .operand_count = ANY_OPERANDS,
    .run = replay,
};
