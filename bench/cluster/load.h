/* The offered load: the program's arguments, and the requests generated from them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HOSTS_MAX   64
#define CALLERS_MAX 16

struct load {
    const char *folder; /* for the regions */
    const char *policy; /* [redis] and [policy bench] */
    uint64_t hosts;
    uint64_t callers; /* processes on each host */
    bool standby;     /* each host has a second syncer */

    uint64_t seed;
    uint64_t milliseconds;
    uint64_t rate;        /* requests a second, over all hosts and keys */
    uint64_t keys;        /* drawn uniformly */
    uint64_t hot_percent; /* if not 0, one hot host gets this share of the requests */
    uint64_t move_ms;     /* if not 0, the hot host changes at this interval */
};

/* One request. Times are wall clock times, as in Redis. */
struct attempt {
    int64_t due_ns; /* since the start */
    uint32_t key;
    uint16_t host;
    uint16_t caller;

    /* Written by the caller. */
    int64_t begin_ns;
    int64_t end_ns;
    bool admitted;
    bool fell_back;
};

/* In memory that forked children share. */
struct schedule {
    int64_t start_ns;
    size_t count;
    struct attempt attempts[]; /* by due_ns */
};

/* Exits on a bad option. */
struct load load_parse(int argc, char **argv);

/* Open-loop Poisson arrivals: they do not slow down when a check is slow. */
struct schedule *load_generate(const struct load *load);
