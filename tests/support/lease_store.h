/* An in-memory stand-in for the Redis script on one leased key, built on the library's
 * algorithms. */
#pragma once

#include "cluster/lease/script_args.h"

struct lease_store {
    const struct quota *quota;
    struct record record;
};

struct lease_store lease_store_open(const struct quota *quota, uint64_t now);

/* Runs one call. `last_report` holds the number of the calling host's previous report. */
struct script_reply lease_store_run(struct lease_store *store, const struct script_args *args,
                                    int64_t *last_report, uint64_t now);
