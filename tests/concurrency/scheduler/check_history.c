#include "concurrency/scheduler/check_history.h"

#include <stdio.h>

#include "concurrency/scheduler/linearize.h"

/* Whether live keys and claims could have filled every slot for a new key. */
static bool is_crowded(const struct scenario *scenario)
{
    return scenario->fillers + FILLER + scenario_callers(scenario) > TINY_SLOTS;
}

static const char *fault_in_calls(const struct scenario *scenario, const struct history *history)
{
    uint64_t admitted = 0, in_doubt = 0;

    for (const struct call_record *call = history->calls; call < history->calls + history->count;
         call++) {
        enum verb verb = call->command.verb;
        uint64_t checks = verb == BOTH ? 2 : verb == CHECK;

        if (was_killed(call)) {
            in_doubt += checks;
            continue;
        }
        if (call->status < 0)
            return verb == VERIFY ? "verify found damage" : "a call failed";
        if (call->decisions[0].reason == RATEMAP_REASON_TABLE_FULL && !is_crowded(scenario))
            return "a table with room was called full";
        if (verb == BOTH && call->status == RATEMAP_DENIED && call->decisions[0].allowed &&
            call->decisions[1].allowed)
            return "a request was denied by neither of its limits";
        admitted += call->caller != NOBODY && call->status == RATEMAP_OK ? checks : 0;
    }
    if (history->allowed < admitted || history->allowed > admitted + in_doubt)
        return "the count of admissions is wrong";
    return history->evicted > 0 && !is_crowded(scenario) ? "a table with room evicted a key" : NULL;
}

/* A killed caller may not have counted its eviction. */
static const char *fault_in_keys(const struct scenario *scenario, const struct run_result *result)
{
    static char text[64];
    int evictions = (int)result->history.evicted;

    if (is_crowded(scenario))
        evictions += __builtin_popcount(result->schedule.killed);
    for (int key = A; key < FILLER + scenario->fillers; key++) {
        int used = linearize_key(scenario, &result->history, key, evictions);
        if (used == NO_ORDER) {
            snprintf(text, sizeof text, "no order of the calls on key %c explains them", 'a' + key);
            return text;
        }
        evictions -= used;
    }
    return NULL;
}

const char *find_fault(const struct scenario *scenario, const struct run_result *result)
{
    if (result->schedule.ending != ALL_DONE)
        return result->schedule.ending == ENDLESS ? "the calls never end" : NULL;

    const char *fault = fault_in_calls(scenario, &result->history);
    return fault ? fault : fault_in_keys(scenario, result);
}
