/* ratemap, through its public header and its shared library. */
#include <err.h>
#include <inttypes.h>
#include <ratemap.h>
#include <stdlib.h>
#include <string.h>

#include "runner/support.h"
#include "runner/timer.h"
#include "subjects/built_in.h"
#include "subjects/records.h"

#define BATCH 32

/* As long as an API key. */
#define LONG_KEY_BYTES 40

#define LIMITS 3

static const struct job *job;
static ratemap *map;
static ratemap_policy *policy;
static ratemap_policy *limits[LIMITS]; /* `policy`, and two more if the job has them */
static char (*long_keys)[LONG_KEY_BYTES];
static ratemap_permit permits[BOUNDED_INTERVAL_MAX];

static bool is_ok(int status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s", ratemap_strerror(status));
    return status == RATEMAP_OK;
}

static size_t check_each(const struct key *keys, size_t count, ratemap_decision *out)
{
    size_t admitted = 0;

    for (size_t i = 0; i < count; i++)
        admitted += is_ok(ratemap_check(policy, &keys[i], KEY_BYTES, 1, out));
    return admitted;
}

static size_t check_for_verdicts(const struct key *keys, size_t count)
{
    return check_each(keys, count, NULL);
}

static size_t check_for_decisions(const struct key *keys, size_t count)
{
    ratemap_decision decision;
    return check_each(keys, count, &decision);
}

static void lengthen_keys(const struct key *keys, size_t count)
{
    free(long_keys);
    long_keys = allocate(count, sizeof *long_keys);
    for (size_t i = 0; i < count; i++)
        memcpy(memset(long_keys[i], 'k', LONG_KEY_BYTES), &keys[i], KEY_BYTES);
}

static size_t check_long_keys(const struct key *keys, size_t count)
{
    size_t admitted = 0;

    (void)keys;
    for (size_t i = 0; i < count; i++)
        admitted += is_ok(ratemap_check(policy, long_keys[i], LONG_KEY_BYTES, 1, NULL));
    return admitted;
}

static size_t check_limits_singly(const struct key *keys, size_t count)
{
    ratemap_decision decision;
    size_t admitted = 0;

    for (size_t i = 0; i < count; i++) {
        bool is_admitted = true;
        for (size_t k = 0; k < LIMITS; k++)
            is_admitted &= is_ok(ratemap_check(limits[k], &keys[i], KEY_BYTES, 1, &decision));
        admitted += is_admitted;
    }
    return admitted;
}

static size_t check_limits_together(const struct key *keys, size_t count)
{
    ratemap_request requests[LIMITS];
    ratemap_decision decision;
    size_t admitted = 0;

    for (size_t k = 0; k < LIMITS; k++)
        requests[k] = (ratemap_request){limits[k], .key_len = KEY_BYTES, .cost = 1};
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < LIMITS; k++)
            requests[k].key = &keys[i];
        admitted += is_ok(ratemap_check_all(requests, LIMITS, &decision, NULL));
    }
    return admitted;
}

/* Filling in the requests is timed too. A batch with any denial counts as all denied. */
static size_t check_batches(const struct key *keys, size_t count, ratemap_decision *out)
{
    ratemap_request requests[BATCH];
    size_t admitted = 0;

    for (size_t done = 0; done < count; done += BATCH) {
        size_t size = count - done < BATCH ? count - done : BATCH;
        for (size_t i = 0; i < size; i++)
            requests[i] = (ratemap_request){policy, &keys[done + i], KEY_BYTES, .cost = 1};
        admitted += is_ok(ratemap_check_batch(requests, size, out)) ? size : 0;
    }
    return admitted;
}

static size_t batch_for_verdicts(const struct key *keys, size_t count)
{
    return check_batches(keys, count, NULL);
}

static size_t batch_for_decisions(const struct key *keys, size_t count)
{
    ratemap_decision decisions[BATCH];
    return check_batches(keys, count, decisions);
}

static ratemap_permit take(const struct key *key)
{
    ratemap_decision decision;

    is_ok(ratemap_check(policy, key, KEY_BYTES, 1, &decision));
    return decision.permit;
}

static ratemap_permit take_owned(const struct key *key)
{
    ratemap_request request = {policy, key, KEY_BYTES, 1, .flags = RATEMAP_OWNED};
    ratemap_decision decision;

    is_ok(ratemap_check_all(&request, 1, &decision, NULL));
    return decision.permit;
}

/* A denial gives no permit, so its release fails too. */
static size_t take_and_release(const struct key *keys, size_t count)
{
    size_t released = 0;

    for (size_t i = 0; i < count; i++)
        released += is_ok(ratemap_release(policy, take(&keys[i])));
    return released;
}

/* Holds `job->held` permits, as a server does whose requests all take equally long. */
static inline size_t replace_oldest(const struct key *keys, size_t count, bool is_owned)
{
    static uint64_t taken;
    size_t done = 0;

    for (size_t i = 0; i < count; i++, taken++) {
        ratemap_permit *oldest = &permits[taken % job->held];
        ratemap_permit newest = is_owned ? take_owned(&keys[i]) : take(&keys[i]);

        done += taken < job->held || is_ok(ratemap_release(policy, *oldest));
        *oldest = newest;
    }
    return done;
}

static size_t take_and_release_oldest(const struct key *keys, size_t count)
{
    return replace_oldest(keys, count, false);
}

static size_t take_owned_and_release_oldest(const struct key *keys, size_t count)
{
    return replace_oldest(keys, count, true);
}

static void take_all(const struct key *keys, size_t count)
{
    if (count > BOUNDED_INTERVAL_MAX)
        errx(EXIT_USAGE, "timing releases needs a bound on repeats");
    for (size_t i = 0; i < count; i++)
        permits[i] = take(&keys[i]);
}

static size_t release_all(const struct key *keys, size_t count)
{
    size_t released = 0;

    (void)keys;
    for (size_t i = 0; i < count; i++)
        released += is_ok(ratemap_release(policy, permits[i]));
    return released;
}

/* The pause spins, because a CPU that has slept starts slowly. */
static void make_room(const struct key *keys, size_t count)
{
    int64_t until_ns = monotonic_ns() + (int64_t)job->pause_us * 1000;

    for (size_t i = 0; job->refund && i < count; i++)
        is_ok(ratemap_refund(policy, &keys[i], KEY_BYTES, 1, NULL));
    while (monotonic_ns() < until_ns)
        continue;
}

static ratemap *open_with(uint64_t flags)
{
    ratemap_options options = {sizeof options, .policy_text = job->policy, .flags = flags};
    ratemap_error error;
    ratemap *opened = ratemap_open_with(&options, &error);

    if (!opened)
        errx(EXIT_FAILURE, "%s", error.message);
    return opened;
}

/* This is before the runner is pinned, so the thread may use any CPU. */
static void start_syncer(void)
{
    ratemap_error error;

    if (ratemap_sync_start(map, NULL, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.message);
}

static void open_library(const struct job *given)
{
    job = given;
    ratemap *plan = open_with(RATEMAP_OPEN_VALIDATE_ONLY);
    require_memory(ratemap_region_bytes(plan));
    ratemap_close(plan);

    map = open_with(job->syncs ? 0 : RATEMAP_OPEN_PRIVATE);
    policy = limits[0] = ratemap_find(map, "bench");
    limits[1] = ratemap_find(map, "second");
    limits[2] = ratemap_find(map, "third");
    if (job->held == 0 || job->held > BOUNDED_INTERVAL_MAX)
        errx(EXIT_USAGE, "held must be from 1 to %d", BOUNDED_INTERVAL_MAX);
    load_records(map, job);
    load_own_records(map, job);
    if (job->syncs)
        start_syncer();
}

/* Verifies that the counters were updated, and that the table was as full as the job says. */
static void audit_and_close(struct tally seen)
{
    ratemap_stats stats = {.size = sizeof stats};

    is_ok(ratemap_policy_stats(policy, &stats));
    if (stats.allowed != seen.admitted || stats.denied != seen.denied)
        errx(EXIT_FAILURE,
             "the counters say %" PRIu64 " admitted and %" PRIu64 " denied, not %" PRIu64
             " and %" PRIu64,
             stats.allowed, stats.denied, seen.admitted, seen.denied);
    if (job->syncs && (stats.fallback > 0 || stats.leases + stats.waited == 0))
        errx(EXIT_FAILURE, "not every check was decided by Redis or by its leases");
    if (job->floods && stats.evicted + job->keys < seen.admitted)
        errx(EXIT_FAILURE, "only %" PRIu64 " keys of the flood evicted another", stats.evicted);
    if (!job->floods && job->fill && job->keys > 1 && stats.live_keys < job_total_keys(job))
        errx(EXIT_FAILURE, "only %" PRIu64 " of %" PRIu64 " keys stayed live", stats.live_keys,
             job_total_keys(job));
    ratemap_close(map);
    free(long_keys);
}

static const struct usage usages[] = {
    {"verdict", .check = check_for_verdicts},
    {"decision", .check = check_for_decisions},
    {"40-bytes", .check = check_long_keys, .prepare = lengthen_keys},
    {"3-checks", .check = check_limits_singly},
    {"check-all", .check = check_limits_together},
    {"batch", .check = batch_for_verdicts},
    {"batch-decision", .check = batch_for_decisions},
    {"take-and-release", .check = take_and_release},
    {"take-and-release-oldest", .check = take_and_release_oldest},
    {"owned-oldest", .check = take_owned_and_release_oldest},
    {"release", .check = release_all, .prepare = take_all},
    {0},
};

const struct subject library_subject = {"ratemap", usages, open_library, make_room,
                                        audit_and_close};
