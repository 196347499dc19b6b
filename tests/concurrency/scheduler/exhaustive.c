/* Dynamic partial-order reduction with source sets and sleep sets, after Abdulla, Aronis, Jonsson
 * and Sagonas (2014). Two conflicting steps with no chain of conflicts between them are a race. For
 * each race, a later schedule branches before the first step and runs the second earlier.
 *
 * A CAS counts as a write even when it fails. If a step's conflicts depended on when it runs, some
 * races would be missed.
 */
#include "concurrency/scheduler/exhaustive.h"

#include <string.h>

/* A vector clock: for each caller, 1 + the position of its latest step that happens before this
 * one, or 0. */
struct vector_clock {
    int before[CALLERS_MAX];
};

/* The choice made at one position. The sets have a bit for each caller. */
struct node {
    int chosen;
    unsigned wanted;
    unsigned covered; /* tried here, or in the sleep set */
    int last_effect;  /* the nearest earlier step that is not a read, or -1 */
    struct vector_clock happens_before;
};

static struct {
    int fixed; /* how many choices the next schedule takes from `nodes` */
    struct node nodes[STEPS_MAX];
} search;

static unsigned still_asleep(const struct schedule *schedule)
{
    int last = schedule->length - 1;
    unsigned asleep = 0;

    for (int caller = 0; last >= 0 && caller < schedule->callers; caller++) {
        if (has_caller(search.nodes[last].covered, caller) &&
            !steps_conflict(&schedule->next[caller], &schedule->steps[last]))
            asleep |= 1U << caller;
    }
    return asleep;
}

static int choose(const struct schedule *schedule)
{
    struct node *node = &search.nodes[schedule->length];

    if (schedule->length < search.fixed)
        return node->chosen;

    int last = schedule->length > 0 ? node[-1].chosen : 0;
    node->wanted = 0;
    node->covered = still_asleep(schedule);

    unsigned awake = schedule->running & ~node->covered;
    node->chosen = has_caller(awake, last) ? last : first_caller(awake);
    return node->chosen;
}

chooser *exhaustive_start(void)
{
    search.fixed = 0;
    return choose;
}

static bool must_precede(const struct schedule *schedule, int earlier, int later)
{
    return search.nodes[later].happens_before.before[schedule->steps[earlier].caller] > earlier;
}

/* The callers that could begin a schedule in which `second` comes before `first`. */
static unsigned reversers(const struct schedule *schedule, int first, int second)
{
    int starts[CALLERS_MAX], start_count = 0;
    unsigned seen = 0, able = 0;

    for (int at = first + 1; at <= second; at++) {
        int caller = schedule->steps[at].caller;
        if (has_caller(seen, caller) || (at < second && must_precede(schedule, first, at)))
            continue;

        bool is_free = true;
        for (int i = 0; i < start_count; i++)
            is_free = is_free && !must_precede(schedule, starts[i], at);
        seen |= 1U << caller;
        able |= (unsigned)is_free << caller;
        starts[start_count++] = at;
    }
    return able;
}

static void want_reversal(const struct schedule *schedule, int first, int second)
{
    struct node *node = &search.nodes[first];
    unsigned able = reversers(schedule, first, second);

    if (able && !(able & (node->wanted | node->covered)))
        node->wanted |= 1U << first_caller(able);
}

static void merge_clocks(struct vector_clock *happens_before, const struct vector_clock *more)
{
    for (int caller = 0; caller < CALLERS_MAX; caller++) {
        if (more->before[caller] > happens_before->before[caller])
            happens_before->before[caller] = more->before[caller];
    }
}

/* Scans backward. A conflicting step is a race unless a later one already orders it. */
static void find_races(const struct schedule *schedule, int at, int own_last)
{
    const struct access_step *step = &schedule->steps[at];
    struct node *nodes = search.nodes, *node = &nodes[at];
    bool reads = step->access == READS;
    int races[CALLERS_MAX], race_count = 0;

    node->last_effect = at == 0 || step[-1].access != READS ? at - 1 : node[-1].last_effect;
    node->happens_before =
        own_last >= 0 ? nodes[own_last].happens_before : (struct vector_clock){{0}};
    node->happens_before.before[step->caller] = at + 1;
    for (int earlier = reads ? node->last_effect : at - 1; earlier >= 0;
         earlier = reads ? nodes[earlier].last_effect : earlier - 1) {
        if (!steps_conflict(&schedule->steps[earlier], step) || must_precede(schedule, earlier, at))
            continue;
        merge_clocks(&node->happens_before, &nodes[earlier].happens_before);
        races[race_count++] = earlier;
    }
    while (race_count > 0)
        want_reversal(schedule, races[--race_count], at);
}

bool exhaustive_advance(const struct schedule *schedule)
{
    int last[CALLERS_MAX];

    memset(last, -1, sizeof last);
    for (int at = 0; at < schedule->length; at++) {
        int caller = schedule->steps[at].caller;
        if (at >= search.fixed - 1)
            find_races(schedule, at, last[caller]);
        last[caller] = at;
    }

    for (search.fixed = schedule->length; search.fixed > 0; search.fixed--) {
        struct node *node = &search.nodes[search.fixed - 1];
        node->covered |= 1U << node->chosen;
        node->chosen = first_caller(node->wanted & ~node->covered);
        if (node->chosen != NOBODY)
            return true;
    }
    return false;
}
