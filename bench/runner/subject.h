/* The interface of what is timed: ratemap, a peer or the floor. A runner opens only one, so its
 * state is static. */
#pragma once

#include "runner/job.h"
#include "runner/traffic.h"

/* One way to call a subject. */
struct usage {
    const char *name;

    /* The timed loop: checks each key, and returns how many were admitted. Exits on an error. */
    size_t (*check)(const struct key *keys, size_t count);

    /* Optional and untimed, before each interval. */
    void (*prepare)(const struct key *keys, size_t count);
};

struct tally {
    uint64_t admitted;
    uint64_t denied;
};

struct subject {
    const char *name;
    const struct usage *usages; /* ends with a NULL name; the first also fills the table */

    /* The rest are optional. `open` runs before any fork. */
    void (*open)(const struct job *job);

    /* Untimed, after each interval. */
    void (*clean_up)(const struct key *keys, size_t count);

    /* Exits if the subject's own records contradict what its callers saw. */
    void (*close)(struct tally seen);
};

/* Each program defines its own list, which ends with NULL. */
extern const struct subject *const subjects[];
