#include "charge.h"

#include "../../tools/common/decision.h"
#include "child.h"
#include "terms.h"

static apr_status_t release_permits(void *argument)
{
    struct charge *charge = argument;

    for (size_t i = 0; i < charge->count; i++) {
        ratemap_decision *decision = &charge->each[i];
        if (decision_has_permit(decision))
            ratemap_release(decision->policy, decision->permit);
        decision->permit = (ratemap_permit){0};
    }
    return APR_SUCCESS;
}

/* The match, with its keys, is too large to keep. */
static void keep_terms(apr_pool_t *pool, struct charge *charge, const ratemap_match *match)
{
    charge->route = ratemap_route_name(match->route);
    charge->count = match->count;
    charge->each = apr_palloc(pool, match->count * sizeof *charge->each);
    charge->requests = apr_pmemdup(pool, match->requests, match->count * sizeof *charge->requests);
    for (size_t i = 0; i < match->count; i++) {
        ratemap_request *request = &charge->requests[i];
        request->key = apr_pstrmemdup(pool, request->key, request->key_len);
    }
}

/* A request has a thread to itself, so a check may wait for Redis. */
static void check(request_rec *r, ratemap *map, const struct rule *rule, bool is_strict,
                  struct charge *charge)
{
    ratemap_match match; /* too large to clear */

    *charge = (struct charge){.status = RATEMAP_ERR_NO_REGION};
    if (!map)
        return;

    charge->status = rule->is_by_routes ? terms_from_routes(r, map, &match)
                                        : terms_from_limits(r, map, rule, is_strict, &match);
    if (charge->status < 0 || (!match.route && match.count == 0))
        return;

    keep_terms(r->pool, charge, &match);
    charge->status = match.route ? ratemap_route_check(&match, &charge->decision, charge->each)
                                 : ratemap_check_all(match.requests, match.count, &charge->decision,
                                                     charge->each);
}

static bool is_map_lost(int status)
{
    return status == RATEMAP_ERR_DESTROYED || status == RATEMAP_ERR_NO_REGION;
}

struct charge *charge_take(request_rec *r, const struct rule *rule, bool is_strict)
{
    ratemap *map = child_map();
    struct charge outcome;

    check(r, map, rule, is_strict, &outcome);
    if (is_map_lost(outcome.status) && (map = child_recover(map)))
        check(r, map, rule, is_strict, &outcome);
    if (outcome.status == RATEMAP_OK && !outcome.route && outcome.count == 0)
        return NULL;

    struct charge *charge = apr_pmemdup(r->pool, &outcome, sizeof outcome);
    if (charge->status == RATEMAP_OK)
        apr_pool_cleanup_register(r->pool, charge, release_permits, apr_pool_cleanup_null);
    return charge;
}

/* A refund takes the key's newest charges, so it must not be made where ours was never counted, has
 * drained during a delay, or was a permit. */
static bool is_refundable(const struct charge *charge, const ratemap_decision *decision)
{
    ratemap_policy_info info = {.size = sizeof info};

    return decision->reason == RATEMAP_REASON_OK && charge->decision.delay_ns == 0 &&
           ratemap_policy_describe(decision->policy, &info) == RATEMAP_OK &&
           strcmp(info.algorithm, "concurrency") != 0;
}

void charge_give_back(struct charge *charge, bool refunds)
{
    if (!charge || charge->status != RATEMAP_OK)
        return;

    release_permits(charge);
    for (size_t i = 0; refunds && i < charge->count; i++) {
        const ratemap_request *request = &charge->requests[i];
        if (is_refundable(charge, &charge->each[i]))
            ratemap_refund(request->policy, request->key, request->key_len, request->cost, NULL);
    }
}

const ratemap_request *charge_decider(const struct charge *charge)
{
    if (charge->status < 0 || charge->count == 0)
        return NULL;
    return &charge->requests[decision_source(&charge->decision, charge->each, charge->count)];
}
