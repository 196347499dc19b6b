#include "concurrency/scheduler/random_scenario.h"

#include "concurrency/scheduler/random_choice.h"

/* The operations that a scenario may use. Some are never combined, because the manual promises only
 * a bound for those combinations. */
struct allowed_ops {
    bool waits;
    bool uses_check_all;
    bool charges;
    bool refunds;
    bool resets;
    bool releases;
    bool has_permits;
    int keys;
};

static struct command random_command(uint64_t *seed, const struct scenario *scenario,
                                     const struct allowed_ops *allowed)
{
    static const int waits[] = {3, 3, 6, 9, PERIOD_SECONDS, 15, 30};
    int key = one_in(seed, 2) ? A : below(seed, allowed->keys);
    int cost = one_in(seed, 4) ? 2 : 1;

    for (;;) {
        int roll = below(seed, 20);
        if (roll < 7)
            return (struct command){CHECK, key, cost};
        if (roll < 9)
            return (struct command){one_in(seed, 6) ? VERIFY : PEEK, key, cost};
        if (roll < 12 && allowed->waits)
            return (struct command){WAIT, A, waits[below(seed, COUNT_OF(waits))]};
        if (roll == 12 && allowed->charges)
            return (struct command){CHARGE, key, cost};
        if ((roll == 13 || roll == 14) && allowed->refunds)
            return (struct command){REFUND, key, allowed->has_permits ? 1 : cost};
        if ((roll == 13 || roll == 14 || roll == 15) && allowed->releases)
            return (struct command){one_in(seed, 2) ? RELEASE : RENEW, key, 0};
        if (roll == 16 && allowed->resets)
            return (struct command){RESET,
                                    scenario->fillers > 0 && one_in(seed, 2)
                                        ? FILLER + below(seed, scenario->fillers)
                                        : key,
                                    0};
        if (roll > 16 && allowed->uses_check_all)
            return (struct command){BOTH, below(seed, 2), 1};
    }
}

static void random_script(uint64_t *seed, const struct scenario *scenario,
                          const struct allowed_ops *allowed, struct command *script, int length)
{
    for (int i = 0; i < length; i++)
        script[i] = random_command(seed, scenario, allowed);
}

static bool uses(const struct scenario *scenario, size_t algorithm)
{
    for (int i = 0; i < VERSIONS_MAX; i++) {
        if (scenario->versions[i].count > 0 && scenario->versions[i].algorithm == algorithm)
            return true;
    }
    return false;
}

/* Returns the number of reconfigurations. */
static int random_versions(uint64_t *seed, struct scenario *scenario, bool may_lower)
{
    int changes = one_in(seed, 4) ? 1 + one_in(seed, 4) : 0;
    struct version version = {(size_t)below(seed, KEY_ALGORITHMS), 1 + below(seed, 4), 1};

    for (int i = 0; i <= changes; i++) {
        scenario->versions[i] = version;
        version.keys = 3 - version.keys; /* both give the tiny table */
        if (one_in(seed, 2))
            version.algorithm = (size_t)below(seed, KEY_ALGORITHMS);
        version.count =
            may_lower ? 1 + below(seed, 4) : version.count + below(seed, 5 - version.count);
    }
    return changes;
}

struct scenario random_scenario(uint64_t seed)
{
    static const char *const when_full[] = {"evict", "evict", "allow", "deny"};
    struct scenario scenario = {.entropy = seed = fibonacci_hash(seed) >> 1};
    struct allowed_ops allowed = {.waits = !one_in(&seed, 3)};
    int changes = random_versions(&seed, &scenario, !allowed.waits);
    bool is_crowded = one_in(&seed, 3);

    scenario.when_full = when_full[below(&seed, COUNT_OF(when_full))];
    scenario.gives_times = one_in(&seed, 5);
    scenario.records_keys = changes > 0 || one_in(&seed, 4); /* erasing them takes many steps */
    scenario.starts_migrating = changes > 0 && one_in(&seed, 2);
    scenario.verdict_only =
        !is_crowded && !uses(&scenario, ALGORITHM_concurrency) && one_in(&seed, 4);
    scenario.has_one_cpu = one_in(&seed, 2);
    scenario.fillers = is_crowded ? TINY_SLOTS - below(&seed, 4) : below(&seed, 8);
    scenario.filler_cost = 1 + below(&seed, scenario.versions[0].count);

    allowed.keys = 1 + below(&seed, FILLER);
    allowed.has_permits = uses(&scenario, ALGORITHM_concurrency);
    allowed.uses_check_all = one_in(&seed, 4) && !(allowed.waits && is_crowded) &&
                             !(changes && (allowed.has_permits || allowed.waits));
    allowed.charges =
        !allowed.waits || !(allowed.has_permits || uses(&scenario, ALGORITHM_sliding_log));
    allowed.resets = !(allowed.uses_check_all && allowed.waits);
    allowed.releases = allowed.has_permits && !scenario.gives_times && !one_in(&seed, 3);
    allowed.refunds =
        allowed.resets && !allowed.releases && !(allowed.has_permits && allowed.uses_check_all);

    int callers = 2 + below(&seed, CALLERS_MAX - 1);
    random_script(&seed, &scenario, &allowed, scenario.before, below(&seed, SCRIPT_LENGTH));
    if (one_in(&seed, 2))
        scenario.before[0] = (struct command){CHECK, A, 1};
    for (int caller = 0; caller < callers; caller++)
        random_script(&seed, &scenario, &allowed, scenario.scripts[caller],
                      1 + below(&seed, callers > 4 ? 2 : 3));
    for (int i = 0; i < changes - scenario.starts_migrating; i++)
        scenario.scripts[0][i] = (struct command){APPLY, A, i + 1 + scenario.starts_migrating};
    scenario.caches_permits = one_in(&seed, 2);
    return scenario;
}
