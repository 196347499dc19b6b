#include "runner/round.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "runner/percentile.h"
#include "runner/process_group.h"
#include "runner/support.h"
#include "runner/timer.h"

#define FILL_INTERVAL 1024
#define TIMER_SAMPLES 1000

static void account(struct runner *runner, struct tally tally, bool must_deny)
{
    uint64_t checks = tally.admitted + tally.denied, expected = must_deny ? 0 : checks;

    if (tally.admitted != expected)
        errx(EXIT_FAILURE, "%s admitted %" PRIu64 " of %" PRIu64 " checks, not %" PRIu64,
             runner->subject->name, tally.admitted, checks, expected);
    runner->seen.admitted += tally.admitted;
    runner->seen.denied += tally.denied;
}

void round_fill(struct runner *runner)
{
    uint64_t key_count = job_total_keys(runner->job), checks = key_count * runner->job->fill;

    for (uint64_t done = 0; done < checks;) {
        struct key keys[FILL_INTERVAL];
        size_t count = 0;
        while (count < FILL_INTERVAL && done < checks)
            keys[count++] = key_numbered(done++ % key_count);

        size_t admitted = runner->subject->usages->check(keys, count);
        account(runner, (struct tally){admitted, count - admitted}, false);
    }
}

/* The timer's overhead. It matters when an interval has only a few checks. */
static int64_t timer_cost_ns(clockid_t clock)
{
    int64_t times[TIMER_SAMPLES], sum = 0;
    size_t kept = TIMER_SAMPLES * 9 / 10; /* a median would be in whole ticks of the clock */

    for (size_t i = 0; i < TIMER_SAMPLES; i++) {
        int64_t start_ns = clock_ns(clock);
        times[i] = clock_ns(clock) - start_ns;
    }
    sort_times(times, TIMER_SAMPLES);
    for (size_t i = 0; i < kept; i++)
        sum += times[i];
    return sum / (int64_t)kept;
}

static size_t check_one_by_one(const struct usage *usage, const struct key *keys, size_t count,
                               int64_t *times)
{
    size_t admitted = 0;

    for (size_t i = 0; i < count; i++) {
        int64_t start_ns = monotonic_ns();
        admitted += usage->check(&keys[i], 1);
        times[i] = monotonic_ns() - start_ns;
    }
    return admitted;
}

/* Returns the total time of all intervals. If `times` is given, it receives each check's time. */
static int64_t run(struct runner *runner, const struct usage *usage, struct traffic traffic,
                   int64_t *times)
{
    int64_t total_ns = 0;

    for (size_t interval = 0, done = 0; interval < traffic.intervals; interval++) {
        const struct key *keys = traffic.keys + done;
        size_t count = traffic.interval_lengths[interval];

        if (usage->prepare)
            usage->prepare(keys, count);
        group_barrier();
        int64_t start_ns = clock_ns(runner->clock);
        size_t admitted =
            times ? check_one_by_one(usage, keys, count, times + done) : usage->check(keys, count);
        int64_t end_ns = clock_ns(runner->clock);

        struct timing timing =
            group_merge_timings((struct timing){start_ns, end_ns, {admitted, count - admitted}});
        account(runner, timing.tally, runner->job->denied);
        if (runner->subject->clean_up)
            runner->subject->clean_up(keys, count);
        total_ns += timing.end_ns - timing.start_ns;
        done += count;
    }
    return total_ns;
}

double round_mean_ns(struct runner *runner, struct round round)
{
    struct traffic warm_up = traffic_draw(&runner->source, round.order, round.checks);
    struct traffic timed = traffic_draw(&runner->source, round.order, round.checks);

    run(runner, round.usage, warm_up, NULL);
    int64_t total_ns = run(runner, round.usage, timed, NULL);
    total_ns -= timer_cost_ns(runner->clock) * (int64_t)timed.intervals;

    traffic_free(warm_up);
    traffic_free(timed);
    return (double)total_ns / (double)(round.checks * runner->job->processes);
}

struct percentiles round_percentiles(struct runner *runner, struct round round)
{
    struct traffic traffic = traffic_draw(&runner->source, round.order, round.checks);
    int64_t *times = allocate(round.checks, sizeof *times);

    run(runner, round.usage, traffic, times);
    sort_times(times, round.checks);

    /* An initializer would not fix the order of these calls, which all processes must share. */
    struct percentiles found;
    found.p50_ns = group_max(percentile(times, round.checks, 500));
    found.p99_ns = group_max(percentile(times, round.checks, 990));
    found.p999_ns = group_max(percentile(times, round.checks, 999));
    found.max_ns = group_max(times[round.checks - 1]);
    free(times);
    traffic_free(traffic);
    return found;
}
