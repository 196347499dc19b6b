#include "concurrency/scheduler/random_scenario.h"

#include "concurrency/scheduler/random_choice.h"

/* What a scenario may hold. The pairs that are kept apart are those for which the manual promises a
 * bound and no exact result. */
struct menu {
    bool waits;
    bool joins;
    bool charges;
    bool refunds;
    bool resets;
    bool releases;
    bool has_permits;
    int keys;
};

static struct command draw_command(uint64_t *seed, const struct scenario *scenario,
                                   const struct menu *menu)
{
    static const int waits[] = {3, 3, 6, 9, PERIOD_SECONDS, 15, 30};
    int key = one_in(seed, 2) ? A : below(seed, menu->keys);
    int cost = one_in(seed, 4) ? 2 : 1;

    for (;;) {
        int dish = below(seed, 20);
        if (dish < 7)
            return (struct command){CHECK, key, cost};
        if (dish < 9)
            return (struct command){one_in(seed, 6) ? VERIFY : PEEK, key, cost};
        if (dish < 12 && menu->waits)
            return (struct command){WAIT, A, waits[below(seed, COUNT_OF(waits))]};
        if (dish == 12 && menu->charges)
            return (struct command){CHARGE, key, cost};
        if ((dish == 13 || dish == 14) && menu->refunds)
            return (struct command){REFUND, key, menu->has_permits ? 1 : cost};
        if ((dish == 13 || dish == 14 || dish == 15) && menu->releases)
            return (struct command){one_in(seed, 2) ? RELEASE : RENEW, key, 0};
        if (dish == 16 && menu->resets)
            return (struct command){RESET,
                                    scenario->fillers > 0 && one_in(seed, 2)
                                        ? FILLER + below(seed, scenario->fillers)
                                        : key,
                                    0};
        if (dish > 16 && menu->joins)
            return (struct command){BOTH, below(seed, 2), 1};
    }
}

static void draw_script(uint64_t *seed, const struct scenario *scenario, const struct menu *menu,
                        struct command *script, int length)
{
    for (int i = 0; i < length; i++)
        script[i] = draw_command(seed, scenario, menu);
}

static bool uses(const struct scenario *scenario, size_t algorithm)
{
    for (int i = 0; i < VERSIONS_MAX; i++) {
        if (scenario->versions[i].count > 0 && scenario->versions[i].algorithm == algorithm)
            return true;
    }
    return false;
}

/* Returns how many changes there are. */
static int draw_versions(uint64_t *seed, struct scenario *scenario, bool may_lower)
{
    int changes = one_in(seed, 4) ? 1 + one_in(seed, 4) : 0;
    struct version version = {(size_t)below(seed, ALGORITHM_COUNT), 1 + below(seed, 4), 1};

    for (int i = 0; i <= changes; i++) {
        scenario->versions[i] = version;
        version.keys = 3 - version.keys; /* both give the tiny table */
        if (one_in(seed, 2))
            version.algorithm = (size_t)below(seed, ALGORITHM_COUNT);
        version.count =
            may_lower ? 1 + below(seed, 4) : version.count + below(seed, 5 - version.count);
    }
    return changes;
}

struct scenario random_scenario(uint64_t seed)
{
    static const char *const when_full[] = {"evict", "evict", "allow", "deny"};
    struct scenario scenario = {.entropy = seed = fibonacci_hash(seed) >> 1};
    struct menu menu = {.waits = !one_in(&seed, 3)};
    int changes = draw_versions(&seed, &scenario, !menu.waits);
    bool is_crowded = one_in(&seed, 3);

    scenario.when_full = when_full[below(&seed, COUNT_OF(when_full))];
    scenario.gives_times = one_in(&seed, 5);
    scenario.records_keys = changes > 0 || one_in(&seed, 4); /* erasing them takes many steps */
    scenario.starts_moving = changes > 0 && one_in(&seed, 2);
    scenario.is_terse = !is_crowded && !uses(&scenario, ALGORITHM_concurrency) && one_in(&seed, 4);
    scenario.has_one_cpu = one_in(&seed, 2);
    scenario.fillers = is_crowded ? TINY_SLOTS - below(&seed, 4) : below(&seed, 8);
    scenario.filler_cost = 1 + below(&seed, scenario.versions[0].count);

    menu.keys = 1 + below(&seed, FILLER);
    menu.has_permits = uses(&scenario, ALGORITHM_concurrency);
    menu.joins = one_in(&seed, 4) && !(menu.waits && is_crowded) &&
                 !(changes && (menu.has_permits || menu.waits));
    menu.charges = !menu.waits || !(menu.has_permits || uses(&scenario, ALGORITHM_sliding_log));
    menu.resets = !(menu.joins && menu.waits);
    menu.releases = menu.has_permits && !scenario.gives_times && !one_in(&seed, 3);
    menu.refunds = menu.resets && !menu.releases && !(menu.has_permits && menu.joins);

    int callers = 2 + below(&seed, CALLERS_MAX - 1);
    draw_script(&seed, &scenario, &menu, scenario.before, below(&seed, SCRIPT_LENGTH));
    if (one_in(&seed, 2))
        scenario.before[0] = (struct command){CHECK, A, 1};
    for (int caller = 0; caller < callers; caller++)
        draw_script(&seed, &scenario, &menu, scenario.scripts[caller],
                    1 + below(&seed, callers > 4 ? 2 : 3));
    for (int i = 0; i < changes - scenario.starts_moving; i++)
        scenario.scripts[0][i] = (struct command){APPLY, A, i + 1 + scenario.starts_moving};
    return scenario;
}
