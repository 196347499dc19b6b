#include "concurrency/scheduler/scenarios.h"

// clang-format off
#define LIMITS(...) .versions = {__VA_ARGS__}
#define OF(n)       {.count = (n)}
#define ONE(verb, key) {verb, key, 1}
#define TWO(verb, key) {verb, key, 2}
#define PASS(seconds)  {WAIT, A, seconds}
#define CHANGE(version) {APPLY, A, version}

const struct named_scenario named_scenarios[] = {
    {"last-token", .cached = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, A)}, {ONE(PEEK, A)}}}},
    {"costs", .cached = {
        LIMITS(OF(4)), .before = {ONE(CHECK, A), PASS(3)},
        .scripts = {{TWO(CHECK, A)}, {TWO(CHECK, A), ONE(CHECK, A)}}}},
    {"twins", .cached = {
        LIMITS(OF(1)),
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, A)}}}},
    {"twins-apart", .spares_all = true, .cached = {
        LIMITS(OF(1)), .fillers = 4, .filler_cost = 1, .before = {ONE(CHECK, B)},
        .scripts = {{ONE(CHECK, A)}, {ONE(RESET, FILLER), ONE(RESET, B), ONE(CHECK, A)}}}},
    {"twins-reset", .spares_all = true, .cached = {
        LIMITS(OF(1)),
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, A)}, {ONE(RESET, A)}}}},
    {"last-slot", .needs_decisions = true, .cached = {
        LIMITS(OF(1)), .when_full = "deny", .fillers = TINY_SLOTS - 1, .filler_cost = 1,
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, B)}}}},
    {"reuse", .spares_all = true, .cached = {
        LIMITS(OF(2)), .fillers = TINY_SLOTS - 1, .filler_cost = 2, .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, FILLER)}, {PASS(30), ONE(CHECK, B), ONE(CHECK, FILLER)}}}},
    {"eviction", .cached = {
        LIMITS(OF(3)), .fillers = TINY_SLOTS - 1, .filler_cost = 3, .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, B)}}}},
    {"reset", .cached = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {ONE(RESET, A), TWO(CHECK, A)}}}},
    {"refund", .cached = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {ONE(REFUND, A)}, {ONE(CHECK, A)}}}},
    {"debt", .cached = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A)},
        .scripts = {{TWO(CHARGE, A)}, {ONE(CHECK, A), ONE(REFUND, A)}}}},
    {"parked", .cached = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {PASS(30), TWO(CHECK, A), PASS(3), ONE(CHECK, A)}}}},
    {"early-time", .cached = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A), PASS(9)},
        .scripts = {{ONE(CHECK, A)}, {PASS(6), ONE(CHECK, A), ONE(CHECK, A)}}}},
    {"early-denial", .cached = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A), PASS(9)},
        .scripts = {{ONE(CHECK, A)}, {PASS(6), ONE(CHECK, A)}}}},
    {"early-stamp", .cached = {
        LIMITS(OF(1)), .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {PASS(3), ONE(REFUND, A)}}}},
    {"parked-newcomer", .cached = {
        LIMITS(OF(1)),
        .scripts = {{ONE(CHECK, A)}, {PASS(30), ONE(CHECK, A)}}}},
    {"given-times", .cached = {
        LIMITS(OF(2)), .gives_times = true, .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {PASS(15), TWO(CHECK, A)}}}},
    {"permits", .spares_all = true, .needs_permits = true, .cached = {
        LIMITS(OF(1)), .before = {ONE(CHECK, A), PASS(9)},
        .scripts = {{ONE(RENEW, A)}, {ONE(RELEASE, A)}, {PASS(6), ONE(CHECK, A)}}}},
    {"renewal", .needs_permits = true, .cached = {
        LIMITS(OF(1)), .before = {ONE(CHECK, A), PASS(9)},
        .scripts = {{ONE(RENEW, A)}, {PASS(6), ONE(CHECK, A)}}}},
    {"both-killed", .cached = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A), ONE(CHECK, B)},
        .scripts = {{ONE(BOTH, A)}, {ONE(CHECK, B)}}}},
    {"both-crossed", .spares_all = true, .cached = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A), ONE(CHECK, B)},
        .scripts = {{ONE(BOTH, A)}, {ONE(BOTH, B)}}}},
    {"both-parked", .spares_all = true, .cached = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A), ONE(CHECK, B)},
        .scripts = {{ONE(BOTH, A)}, {ONE(CHECK, B), PASS(15), TWO(CHECK, A), ONE(CHECK, A)}}}},
    {"move", .spares_all = true, .cached = {
        LIMITS(OF(2), OF(3)), .before = {ONE(CHECK, A)},
        .scripts = {{CHANGE(1)}, {ONE(CHECK, A)}}}},
    {"move-newcomer", .spares_all = true, .cached = {
        LIMITS(OF(1), OF(2)),
        .scripts = {{CHANGE(1)}, {ONE(CHECK, A)}}}},
    {"movers", .spares_all = true, .cached = {
        LIMITS(OF(1), OF(2)), .before = {ONE(CHECK, A)}, .starts_moving = true,
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, A)}}}},
    {"mover-killed", .cached = {
        LIMITS(OF(1), OF(2)), .before = {ONE(CHECK, A)}, .starts_moving = true,
        .scripts = {{ONE(CHECK, A)}}}},
    {"changer-killed", .changes_algorithm = true, .cached = {
        LIMITS(OF(2), OF(3)), .fillers = 2, .filler_cost = 2, .before = {ONE(CHECK, A)},
        .scripts = {{CHANGE(1)}}}},
    {"mover-reset", .spares_all = true, .cached = {
        LIMITS(OF(1), OF(2)), .before = {ONE(CHECK, A)}, .starts_moving = true,
        .scripts = {{ONE(PEEK, A)}, {ONE(RESET, A)}}}},
    {"mover-parked", .spares_all = true, .changes_algorithm = true, .cached = {
        LIMITS(OF(2), OF(2)), .before = {TWO(CHECK, A)}, .starts_moving = true,
        .scripts = {{ONE(PEEK, A)}, {PASS(12), ONE(RESET, A)}}}},
    {"refund-parked", .cached = {
        LIMITS(OF(1)), .before = {ONE(CHECK, A), ONE(REFUND, A)},
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, A), PASS(9), ONE(REFUND, A)}}}},
};
// clang-format on

const size_t named_scenario_count = COUNT_OF(named_scenarios);

struct scenario scenario_for(const struct named_scenario *named, size_t algorithm)
{
    struct scenario scenario = named->cached;

    scenario.when_full = scenario.when_full ? scenario.when_full : "evict";
    scenario.is_terse = !named->needs_decisions;
    scenario.records_keys |= scenario.versions[1].count > 0; /* erasing them takes many steps */
    for (size_t i = 0; i < VERSIONS_MAX; i++) {
        scenario.versions[i].algorithm =
            (algorithm + named->changes_algorithm * i) % ALGORITHM_COUNT;
        scenario.versions[i].keys = 1;
    }
    return scenario;
}
