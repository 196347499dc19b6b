#include "subject.h"

#include <err.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static uint64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static double ns_per_check_since(uint64_t start_ns)
{
    return (double)(now_ns() - start_ns) / CHECKS_PER_ROUND;
}

struct traffic traffic_make(uint32_t distinct)
{
    struct traffic traffic = {calloc(CHECKS_PER_ROUND, KEY_BYTES), distinct};
    unsigned short seed[3] = {1, 2, 3};

    if (!traffic.keys)
        err(EXIT_FAILURE, "keys");
    for (uint32_t i = 0; i < CHECKS_PER_ROUND; i++) {
        char key[32];
        uint32_t other = (uint32_t)nrand48(seed) % (i + 1);
        snprintf(key, sizeof key, "user:%07u", i % distinct);
        memmove(traffic.keys[i], traffic.keys[other], KEY_BYTES);
        memcpy(traffic.keys[other], key, KEY_BYTES);
    }
    return traffic;
}

struct text {
    char text[256];
};

static struct text policy_text(const char *settings, const struct traffic *traffic)
{
    struct text text;
    snprintf(text.text, sizeof text.text, "[policy p]\n%s\nkeys = %u", settings, traffic->distinct);
    return text;
}

struct subject subject_open(const char *settings, const struct traffic *traffic)
{
    ratemap_error error;
    ratemap *map = ratemap_open_text(policy_text(settings, traffic).text, &error);
    if (!map)
        errx(EXIT_FAILURE, "%s", error.message);

    struct subject subject = {traffic, map, ratemap_find(map, "p")};
    subject_run(&subject, CHECK_AND_RELEASE);
    return subject;
}

double subject_apply(const struct subject *subject, const char *settings)
{
    ratemap_error error;
    uint64_t start_ns = now_ns();

    if (ratemap_apply_text(subject->map, policy_text(settings, subject->traffic).text, &error) != 0)
        errx(EXIT_FAILURE, "%s", error.message);
    return (double)(now_ns() - start_ns) / subject->traffic->distinct;
}

double subject_count_keys(const struct subject *subject)
{
    ratemap_stats stats = {.size = sizeof stats};
    uint64_t start_ns = now_ns();

    if (ratemap_policy_stats(subject->policy, &stats) != 0 ||
        stats.live_keys != subject->traffic->distinct)
        errx(EXIT_FAILURE, "keys were lost");
    return (double)(now_ns() - start_ns) / subject->traffic->distinct;
}

struct round subject_run(const struct subject *subject, enum usage usage)
{
    ratemap_decision decision;
    ratemap_decision *out = usage == NO_DECISION ? NULL : &decision;
    uint64_t admitted = 0, start_ns = now_ns();

    for (uint32_t i = 0; i < CHECKS_PER_ROUND; i++) {
        int status = ratemap_check(subject->policy, subject->traffic->keys[i], KEY_BYTES, 1, out);
        if (status < 0)
            errx(EXIT_FAILURE, "%s", ratemap_strerror(status));
        if (usage == CHECK_AND_RELEASE)
            ratemap_release(subject->policy, decision.permit);
        admitted += status == RATEMAP_OK;
    }
    return (struct round){ns_per_check_since(start_ns), admitted};
}

double floor_run(void)
{
    static _Atomic uint64_t word;
    uint64_t start_ns = now_ns();

    for (uint32_t i = 0; i < CHECKS_PER_ROUND; i++) {
        uint64_t seen = atomic_load(&word);
        atomic_compare_exchange_strong(&word, &seen, now_ns());
    }
    return ns_per_check_since(start_ns);
}
