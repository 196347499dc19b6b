#include "cluster/report.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cluster/overshoot.h"
#include "runner/traffic.h"

struct seen {
    int64_t admitted;
    int64_t fallback;
    int64_t total_ns;
    int64_t longest_ns;
    int64_t latest_ns;         /* the longest that a check started after it was due */
    int64_t last_fallback_ns;  /* when that check ended */
    int64_t hosts_in_fallback; /* at their last check */
};

static int64_t greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static struct seen sum_up(const struct schedule *schedule)
{
    bool is_in_fallback[HOSTS_MAX] = {0};
    struct seen seen = {0};

    for (size_t i = 0; i < schedule->count; i++) {
        const struct attempt *one = &schedule->attempts[i];
        seen.admitted += one->admitted;
        seen.fallback += one->fell_back;
        seen.total_ns += one->end_ns - one->begin_ns;
        seen.longest_ns = greater(seen.longest_ns, one->end_ns - one->begin_ns);
        seen.latest_ns = greater(seen.latest_ns, one->begin_ns - schedule->start_ns - one->due_ns);
        seen.last_fallback_ns = greater(seen.last_fallback_ns, one->fell_back ? one->end_ns : 0);
        is_in_fallback[one->host] = one->fell_back;
    }
    for (size_t host = 0; host < HOSTS_MAX; host++)
        seen.hosts_in_fallback += is_in_fallback[host];
    return seen;
}

static int succeeded(int status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s", ratemap_strerror(status));
    return status;
}

static ratemap_stats counted_by(const struct host *hosts, size_t count)
{
    ratemap_stats all = {0};

    for (size_t i = 0; i < count; i++) {
        ratemap_stats one = {.size = sizeof one};
        succeeded(ratemap_policy_stats(hosts[i].policy, &one));
        all.allowed += one.allowed;
        all.fallback += one.fallback;
        all.waited += one.waited;
    }
    return all;
}

static void require_agreement(const char *name, uint64_t counted, int64_t seen)
{
    if (counted != (uint64_t)seen)
        errx(EXIT_FAILURE, "the counters say %" PRIu64 " %s, not %" PRId64, counted, name, seen);
}

static int64_t replay(ratemap_policy *exact, const struct schedule *schedule)
{
    int64_t admitted = 0;

    for (size_t i = 0; i < schedule->count; i++) {
        struct key key = key_numbered(schedule->attempts[i].key);
        int64_t due_ns = schedule->start_ns + schedule->attempts[i].due_ns;
        int status = ratemap_check_at(exact, &key, KEY_BYTES, 1, due_ns, NULL);
        admitted += succeeded(status) == RATEMAP_OK;
    }
    return admitted;
}

static struct limit limit_of(ratemap_policy *exact)
{
    ratemap_policy_info info = {.size = sizeof info};
    ratemap_decision decision;

    succeeded(ratemap_policy_describe(exact, &info));
    succeeded(ratemap_peek_at(exact, "-", 1, 0, 0, &decision));
    return (struct limit){info.algorithm, info.limit, decision.window_ns};
}

static void print_field(const char *name, int64_t value)
{
    printf(", \"%s\": %" PRId64, name, value);
}

void report(const struct host *hosts, const struct load *load, const struct schedule *schedule)
{
    struct seen seen = sum_up(schedule);
    ratemap_stats counted = counted_by(hosts, load->hosts);
    struct host exact = host_open(load, 0, RATEMAP_OPEN_PRIVATE);

    require_agreement("admitted", counted.allowed, seen.admitted);
    require_agreement("fell back", counted.fallback, seen.fallback);

    printf("{\"offered\": %zu", schedule->count);
    print_field("quota", replay(exact.policy, schedule));
    print_field("admitted", seen.admitted);
    print_field("overshoot", overshoot_of(schedule, load->keys, limit_of(exact.policy)));
    print_field("fallback", seen.fallback);
    print_field("waited", (int64_t)counted.waited);
    print_field("total_ns", seen.total_ns);
    print_field("longest_ns", seen.longest_ns);
    print_field("latest_ns", seen.latest_ns);
    print_field("last_fallback_ns", seen.last_fallback_ns);
    print_field("hosts_in_fallback", seen.hosts_in_fallback);
    puts("}");
    ratemap_close(exact.map);
}
