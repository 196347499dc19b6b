/* A runner holds one subject, and times one round for each line of its input. The driver keeps many
 * runners waiting and calls them in turn, which interleaves their rounds.
 *
 *   arguments   NAME=VALUE for the fields of job.h
 *   input       USAGE uniform|zipf|in-turn|new mean|percentiles CHECKS
 *   output      {} when ready, and then a JSON object of nanoseconds for each round
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runner/process_group.h"
#include "runner/round.h"
#include "runner/support.h"

struct request {
    struct round round; /* without a usage at the end of the input */
    bool wants_percentiles;
};

static const struct subject *subject_named(const char *name)
{
    for (const struct subject *const *subject = subjects; *subject; subject++) {
        if (strcmp((*subject)->name, name) == 0)
            return *subject;
    }
    errx(EXIT_USAGE, "there is no subject \"%s\"", name);
}

static const struct usage *usage_named(const struct subject *subject, const char *name)
{
    for (const struct usage *usage = subject->usages; usage->name; usage++) {
        if (strcmp(usage->name, name) == 0)
            return usage;
    }
    errx(EXIT_USAGE, "%s has no usage \"%s\"", subject->name, name);
}

static size_t index_of(const char *word, const char *const *words)
{
    for (size_t i = 0; words[i]; i++) {
        if (strcmp(words[i], word) == 0)
            return i;
    }
    errx(EXIT_USAGE, "\"%s\" is unknown; expected a word such as %s", word, words[0]);
}

static struct request read_request(const struct subject *subject)
{
    static const char *const orders[] = {"uniform", "zipf", "in-turn", "new", NULL};
    static const char *const figures[] = {"mean", "percentiles", NULL};
    char line[128], usage[32], order[32], figure[32], checks[32];

    if (!fgets(line, sizeof line, stdin))
        return (struct request){0};
    if (sscanf(line, "%31s %31s %31s %31s", usage, order, figure, checks) != 4)
        errx(EXIT_USAGE, "a request is USAGE ORDER FIGURES CHECKS");

    struct request request = {
        .round.usage = usage_named(subject, usage),
        .round.order = (enum order)index_of(order, orders),
        .round.checks = parse_count("CHECKS", checks),
        .wants_percentiles = index_of(figure, figures) == 1,
    };
    if (request.round.checks == 0)
        errx(EXIT_USAGE, "CHECKS must be at least 1");
    return request;
}

static void serve(struct runner *runner, struct request request)
{
    double mean_ns = round_mean_ns(runner, request.round);
    struct percentiles found = {0};

    if (request.wants_percentiles)
        found = round_percentiles(runner, request.round);
    if (runner->source.process != 0)
        return;

    printf("{\"mean\": %.3f", mean_ns);
    if (request.wants_percentiles)
        printf(", \"p50\": %" PRId64 ", \"p99\": %" PRId64 ", \"p99.9\": %" PRId64
               ", \"max\": %" PRId64,
               found.p50_ns, found.p99_ns, found.p999_ns, found.max_ns);
    puts("}");
}

int main(int argc, char **argv)
{
    const struct job job = job_parse(argc, argv);
    const struct subject *subject = subject_named(job.subject);
    struct runner runner = {&job, subject, {.job = &job}, .clock = CLOCK_MONOTONIC};

    if (job.server_pid && clock_getcpuclockid((pid_t)job.server_pid, &runner.clock) != 0)
        errx(EXIT_FAILURE, "cannot read the CPU time of process %" PRIu64, job.server_pid);
    setlinebuf(stdout);

    if (subject->open)
        subject->open(&job);
    round_fill(&runner);
    runner.source.process = group_start(job.processes, job.crowded);

    bool is_leader = runner.source.process == 0;
    if (is_leader)
        puts("{}");
    for (;;) {
        struct request request = is_leader ? read_request(subject) : (struct request){0};
        group_broadcast(&request, sizeof request);
        if (!request.round.usage)
            break;
        serve(&runner, request);
    }
    group_finish();
    if (subject->close)
        subject->close(runner.seen);
    return EXIT_SUCCESS;
}
