/* The runner's arguments, which describe what to measure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct job {
    const char *subject;
    uint64_t keys;
    uint64_t fill;      /* checks of each key before the first round, all to be admitted */
    uint64_t repeats;   /* maximum uses of one key by a process in an interval; 0 for any */
    uint64_t processes; /* each on a CPU of its own, unless they are crowded */
    bool crowded;       /* the processes share two CPUs */
    bool own_keys;      /* each process has `keys` keys that no other uses */
    bool denied;        /* every check after the fill must be denied, rather than admitted */

    /* ratemap */
    const char *policy;     /* the text of a policy file with [policy bench] */
    bool syncs;             /* it is a cluster policy, for one process that also runs the syncer */
    bool floods;            /* the policy has too little room for the keys, on purpose */
    bool refund;            /* refund the checks after each interval */
    uint64_t held;          /* permits, for the usage that releases the oldest */
    uint64_t pause_us;      /* after each interval */
    uint64_t records;       /* the number of overrides, and of banned networks, for other keys */
    const char *own_record; /* what the timed keys have: "ban", an override's limit, or "" */
    const char *user_agent; /* of a whole request */

    /* The peers' token buckets */
    uint64_t interval_us; /* between two tokens */
    uint64_t burst;

    /* Servers */
    const char *socket;
    const char *resource; /* a request's target, or the digest of Redis's script */
    uint64_t server_pid;  /* if set, measure this process's CPU time instead */
};

/* Exits on a bad option. */
struct job job_parse(int argc, char **argv);

static inline uint64_t job_total_keys(const struct job *job)
{
    return job->own_keys ? job->keys * job->processes : job->keys;
}
