/* Policy text for any algorithm. */
#pragma once

#include "algorithm/registry.h"

#define SECONDS(count) ((int64_t)(count) * (int64_t)NS_PER_SECOND)
#define DAYS(count)    SECONDS((int64_t)(count)*86400)

/* The algorithms that limit each key on its own. Those of fair share follow them. */
enum { KEY_ALGORITHMS = ALGORITHM_fair_rate };

#define FOR_ALGORITHMS(index) for (size_t index = 0; (index) < KEY_ALGORITHMS; (index)++)

/* A period of about a year whose current clock-aligned window has more than a day left, whatever
 * the date. So nothing expires during a test. A process always gets the same period. */
int endless_period_days(void);

/* The same period as text, such as "366d". */
const char *endless_period(void);

struct settings {
    char text[256];
};

/* The body of a policy that uses algorithms[`algorithm`] and admits `count` at once. */
struct settings algorithm_settings(size_t algorithm, int count, const char *period);

/* The same with a [policy p] header before it and `more` after it. */
struct settings policy_text(size_t algorithm, int count, const char *period, const char *more);
