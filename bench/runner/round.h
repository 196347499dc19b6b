/* Times a subject. Each function exits unless exactly the expected number of checks is admitted. */
#pragma once

#include <time.h>

#include "runner/subject.h"

/* One process's view of a job. */
struct runner {
    const struct job *job;
    const struct subject *subject;
    struct source source;
    clockid_t clock;
    struct tally seen; /* by all processes, since the start */
};

struct round {
    const struct usage *usage;
    enum order order;
    size_t checks; /* by each process */
};

struct percentiles {
    int64_t p50_ns, p99_ns, p999_ns, max_ns;
};

/* Before the fork: checks every key job->fill times. */
void round_fill(struct runner *runner);

/* Returns the elapsed time divided by the checks of all processes, after an equal warm-up. */
double round_mean_ns(struct runner *runner, struct round round);

/* Times each check separately. Each figure is that of the worst process, and includes the timer's
 * overhead. */
struct percentiles round_percentiles(struct runner *runner, struct round round);
