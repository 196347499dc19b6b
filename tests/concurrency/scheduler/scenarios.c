#include "concurrency/scheduler/scenarios.h"

// clang-format off
#define LIMITS(...) .versions = {__VA_ARGS__}
#define OF(n)       {.count = (n)}
#define ONE(verb, key) {verb, key, 1}
#define TWO(verb, key) {verb, key, 2}
#define PASS(seconds)  {WAIT, A, seconds}
#define CHANGE(version) {APPLY, A, version}

const struct named_scenario named_scenarios[] = {
    {"last-token", .base = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, A)}, {ONE(PEEK, A)}}}},
    {"costs", .base = {
        LIMITS(OF(4)), .before = {ONE(CHECK, A), PASS(3)},
        .scripts = {{TWO(CHECK, A)}, {TWO(CHECK, A), ONE(CHECK, A)}}}},
    {"duplicate-insert", .base = {
        LIMITS(OF(1)),
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, A)}}}},
    {"duplicate-insert-apart", .never_kills = true, .base = {
        LIMITS(OF(1)), .fillers = 4, .filler_cost = 1, .before = {ONE(CHECK, B)},
        .scripts = {{ONE(CHECK, A)}, {ONE(RESET, FILLER), ONE(RESET, B), ONE(CHECK, A)}}}},
    {"duplicate-insert-reset", .never_kills = true, .base = {
        LIMITS(OF(1)),
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, A)}, {ONE(RESET, A)}}}},
    {"last-slot", .needs_decisions = true, .base = {
        LIMITS(OF(1)), .when_full = "deny", .fillers = TINY_SLOTS - 1, .filler_cost = 1,
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, B)}}}},
    {"reuse", .never_kills = true, .base = {
        LIMITS(OF(2)), .fillers = TINY_SLOTS - 1, .filler_cost = 2, .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, FILLER)}, {PASS(30), ONE(CHECK, B), ONE(CHECK, FILLER)}}}},
    {"eviction", .base = {
        LIMITS(OF(3)), .fillers = TINY_SLOTS - 1, .filler_cost = 3, .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, B)}}}},
    {"reset", .base = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {ONE(RESET, A), TWO(CHECK, A)}}}},
    {"refund", .base = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {ONE(REFUND, A)}, {ONE(CHECK, A)}}}},
    {"debt", .base = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A)},
        .scripts = {{TWO(CHARGE, A)}, {ONE(CHECK, A), ONE(REFUND, A)}}}},
    {"stalled", .base = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {PASS(30), TWO(CHECK, A), PASS(3), ONE(CHECK, A)}}}},
    {"early-time", .base = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A), PASS(9)},
        .scripts = {{ONE(CHECK, A)}, {PASS(6), ONE(CHECK, A), ONE(CHECK, A)}}}},
    {"early-denial", .base = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A), PASS(9)},
        .scripts = {{ONE(CHECK, A)}, {PASS(6), ONE(CHECK, A)}}}},
    {"early-reuse", .never_kills = true, .base = {
        LIMITS(OF(1)), .fillers = TINY_SLOTS, .filler_cost = 1, .before = {PASS(9)},
        .scripts = {{ONE(CHECK, A)}, {PASS(6), ONE(CHECK, FILLER), ONE(CHECK, FILLER)}}}},
    {"early-stamp", .base = {
        LIMITS(OF(1)), .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {PASS(3), ONE(REFUND, A)}}}},
    {"stalled-insert", .base = {
        LIMITS(OF(1)),
        .scripts = {{ONE(CHECK, A)}, {PASS(30), ONE(CHECK, A)}}}},
    {"given-times", .base = {
        LIMITS(OF(2)), .gives_times = true, .before = {ONE(CHECK, A)},
        .scripts = {{ONE(CHECK, A)}, {PASS(15), TWO(CHECK, A)}}}},
    {"permits", .never_kills = true, .needs_permits = true, .base = {
        LIMITS(OF(1)), .before = {ONE(CHECK, A), PASS(9)},
        .scripts = {{ONE(RENEW, A)}, {ONE(RELEASE, A)}, {PASS(6), ONE(CHECK, A)}}}},
    {"renewal", .needs_permits = true, .base = {
        LIMITS(OF(1)), .before = {ONE(CHECK, A), PASS(9)},
        .scripts = {{ONE(RENEW, A)}, {PASS(6), ONE(CHECK, A)}}}},
    {"cached-permits", .never_kills = true, .needs_permits = true, .needs_decisions = true, .base = {
        LIMITS(OF(3)), .caches_permits = true,
        .before = {ONE(CHECK, A), PASS(3), ONE(CHECK, A), PASS(3)},
        .scripts = {{ONE(CHECK, A)}, {ONE(RELEASE, A), ONE(CHECK, A)}}}},
    {"cached-expiry", .needs_permits = true, .base = {
        LIMITS(OF(2)), .caches_permits = true,
        .before = {ONE(CHECK, A), PASS(3), ONE(CHECK, A), PASS(3)},
        .scripts = {{ONE(CHECK, A)}, {PASS(6), ONE(PEEK, A)}}}},
    {"both-killed", .base = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A), ONE(CHECK, B)},
        .scripts = {{ONE(BOTH, A)}, {ONE(CHECK, B)}}}},
    {"both-early", .never_kills = true, .base = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A), ONE(CHECK, B), PASS(9)},
        .scripts = {{ONE(BOTH, A)}, {PASS(6), ONE(CHECK, A), ONE(CHECK, A)}}}},
    {"both-crossed", .never_kills = true, .base = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A), ONE(CHECK, B)},
        .scripts = {{ONE(BOTH, A)}, {ONE(BOTH, B)}}}},
    {"both-stalled", .never_kills = true, .base = {
        LIMITS(OF(2)), .before = {ONE(CHECK, A), ONE(CHECK, B)},
        .scripts = {{ONE(BOTH, A)}, {ONE(CHECK, B), PASS(15), TWO(CHECK, A), ONE(CHECK, A)}}}},
    {"migrate", .never_kills = true, .base = {
        LIMITS(OF(2), OF(3)), .before = {ONE(CHECK, A)},
        .scripts = {{CHANGE(1)}, {ONE(CHECK, A)}}}},
    {"migrate-insert", .never_kills = true, .base = {
        LIMITS(OF(1), OF(2)),
        .scripts = {{CHANGE(1)}, {ONE(CHECK, A)}}}},
    {"migrate-race", .never_kills = true, .base = {
        LIMITS(OF(1), OF(2)), .before = {ONE(CHECK, A)}, .starts_migrating = true,
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, A)}}}},
    {"migrate-killed", .base = {
        LIMITS(OF(1), OF(2)), .before = {ONE(CHECK, A)}, .starts_migrating = true,
        .scripts = {{ONE(CHECK, A)}}}},
    {"apply-killed", .changes_algorithm = true, .base = {
        LIMITS(OF(2), OF(3)), .fillers = 2, .filler_cost = 2, .before = {ONE(CHECK, A)},
        .scripts = {{CHANGE(1)}}}},
    {"migrate-reset", .never_kills = true, .base = {
        LIMITS(OF(1), OF(2)), .before = {ONE(CHECK, A)}, .starts_migrating = true,
        .scripts = {{ONE(PEEK, A)}, {ONE(RESET, A)}}}},
    {"migrate-stalled", .never_kills = true, .changes_algorithm = true, .base = {
        LIMITS(OF(2), OF(2)), .before = {TWO(CHECK, A)}, .starts_migrating = true,
        .scripts = {{ONE(PEEK, A)}, {PASS(12), ONE(RESET, A)}}}},
    {"refund-stalled", .base = {
        LIMITS(OF(1)), .before = {ONE(CHECK, A), ONE(REFUND, A)},
        .scripts = {{ONE(CHECK, A)}, {ONE(CHECK, A), PASS(9), ONE(REFUND, A)}}}},
};
// clang-format on

const size_t named_scenario_count = COUNT_OF(named_scenarios);

struct scenario scenario_for(const struct named_scenario *named, size_t algorithm)
{
    struct scenario scenario = named->base;

    scenario.when_full = scenario.when_full ? scenario.when_full : "evict";
    scenario.verdict_only = !named->needs_decisions;
    scenario.records_keys |= scenario.versions[1].count > 0; /* erasing them takes many steps */
    for (size_t i = 0; i < VERSIONS_MAX; i++) {
        scenario.versions[i].algorithm =
            (algorithm + named->changes_algorithm * i) % KEY_ALGORITHMS;
        scenario.versions[i].keys = 1;
    }
    return scenario;
}
