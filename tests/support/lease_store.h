/* What the script in Redis does for a leased key, by the library's own algorithms. */
#pragma once

#include "cluster/lease/script_args.h"

struct store {
    const struct quota *quota;
    struct record record;
};

struct store store_open(const struct quota *quota, uint64_t now);

/* `last_report` is the sender's. */
struct script_reply store_run(struct store *store, const struct script_args *args,
                              int64_t *last_report, uint64_t now);
