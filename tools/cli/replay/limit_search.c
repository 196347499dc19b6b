/* When a refund counts, and what it takes back, depends on the limit. So the library decides each
 * client's requests under one limit after another, in a binary search. Clients share a run for as
 * long as they are in the same range, and each run splits them into those that it denies and the
 * rest.
 */
#include "replay/limit_search.h"

#include <stdlib.h>

#include "replay/alloc.h"
#include "replay/decider.h"
#include "replay/required_limit.h"

/* A range this much smaller than its amounts is not split. That bounds the number of runs. */
#define PRECISION 1000

/* One request of one client. */
struct visit {
    uint32_t request, client;
};

/* Each of the visits' clients needs at least `least`, and at most `enough`. */
struct range {
    struct visit *start, *end;
    uint64_t clients;
    uint64_t least, enough;
};

struct search {
    struct traffic *traffic;
    uint16_t policy;
    enum setting_kind kind;
    struct decider *decider;
    struct visit *spare;
    bool *is_denied; /* by client, during a run */
};

/* Returns their number. `visits` may be NULL. */
static size_t list_visits(const struct search *search, struct visit *visits)
{
    const struct traffic *traffic = search->traffic;
    size_t count = 0;

    for (uint32_t i = 0; i < traffic->request_count; i++) {
        const struct check_set *set = &traffic->sets[traffic->requests[i].check_set];
        const uint32_t *charges = traffic->charges + traffic->requests[i].first_charge;

        for (size_t j = 0; j < set->limit_count; j++) {
            bool is_new = set->checks[j].policy == search->policy;
            for (size_t earlier = 0; earlier < j; earlier++)
                is_new &= charges[earlier] != charges[j];
            if (is_new && visits)
                visits[count] = (struct visit){i, charges[j]};
            count += is_new;
        }
    }
    return count;
}

static enum run_result run_once(struct search *search, struct range range, uint64_t *denied)
{
    const struct traffic *traffic = search->traffic;
    enum run_result result = decider_start(search->decider);

    *denied = 0;
    for (const struct visit *visit = range.start; visit < range.end; visit++)
        search->is_denied[visit->client] = false;
    for (const struct visit *visit = range.start; visit < range.end && result == RUN_DONE;
         visit++) {
        ratemap_decision decision = {0};

        /* A range's requests are scattered over the whole log. */
        if (range.end - visit > 2 * PREFETCH_AHEAD) {
            uint32_t charge = traffic->requests[visit[PREFETCH_AHEAD].request].first_charge;

            __builtin_prefetch(&traffic->requests[visit[2 * PREFETCH_AHEAD].request]);
            __builtin_prefetch(&traffic->charges[charge]);
            __builtin_prefetch(&traffic->outcomes[charge]);
        }
        if (search->is_denied[visit->client])
            continue;
        result = decider_decide(search->decider, &traffic->requests[visit->request], visit->client,
                                &decision);
        search->is_denied[visit->client] = !decision.allowed;
        *denied += !decision.allowed;
    }
    return decider_stop(search->decider, result);
}

/* Moves the denied clients' visits to the end, in their order, and returns where they start. */
static struct visit *split(struct search *search, struct range range)
{
    struct visit *kept = range.start, *moved = search->spare;

    for (const struct visit *visit = range.start; visit < range.end; visit++)
        *(search->is_denied[visit->client] ? moved++ : kept++) = *visit;
    memcpy(kept, search->spare, (size_t)(moved - search->spare) * sizeof *kept);
    return kept;
}

static void record(struct search *search, struct range range, uint64_t amount)
{
    for (const struct visit *visit = range.start; visit < range.end; visit++)
        *required_amount(search->traffic, visit->client, search->kind) = amount;
}

/* Doubles the amount until one is enough. If the algorithm does not take that, it tries less. */
static uint64_t next_amount(const struct search *search, struct range range)
{
    const struct replay_policy *policy = &search->traffic->policies[search->policy];

    if (range.enough != NO_LIMIT)
        return range.least + (range.enough - range.least) / 2;
    for (uint64_t more = range.least > 0 ? range.least - 1 : 0;; more /= 2) {
        if (setting_is_valid(policy, setting_with(policy, search->kind, range.least + more)))
            return range.least + more;
        if (more == 0)
            return NO_LIMIT;
    }
}

/* Sets `lower` to the clients for which an amount is enough, and leaves the others in `range`. */
static bool narrow(struct search *search, struct range *range, uint64_t amount, struct range *lower)
{
    struct policy_setting *setting = &search->decider->settings[search->policy];
    enum run_result result;
    uint64_t denied;

    *setting = setting_with(&search->traffic->policies[search->policy], search->kind, amount);
    setting->clients = range->clients;
    setting->keys = setting->keys < range->clients ? setting->keys : range->clients;
    do
        result = run_once(search, *range, &denied);
    while (result == RUN_TABLE_FULL);

    struct visit *middle = split(search, *range);
    *lower = (struct range){range->start, middle, range->clients - denied, range->least, amount};
    *range = (struct range){middle, range->end, denied, amount + 1, range->enough};
    return result == RUN_DONE;
}

/* A lower range is at most half as wide as the one that it came from, which bounds the stack. */
static bool search_ranges(struct search *search, struct range whole)
{
    struct range stack[sizeof whole.enough * 8 + 2] = {whole};

    for (size_t depth = 1; depth > 0;) {
        struct range *range = &stack[depth - 1];
        bool is_done =
            range->clients == 0 || range->enough - range->least <= range->least / PRECISION;
        uint64_t amount = is_done ? NO_LIMIT : next_amount(search, *range);

        if (amount == NO_LIMIT) {
            record(search, *range, range->enough);
            depth--;
        } else if (!narrow(search, range, amount, &stack[depth++])) {
            return false;
        }
    }
    return true;
}

bool limit_search_run(struct traffic *traffic, uint16_t policy_index)
{
    const struct replay_policy *policy = &traffic->policies[policy_index];
    struct search search = {.traffic = traffic, .policy = policy_index};
    size_t count = list_visits(&search, NULL);
    struct visit *visits = xcalloc(count, sizeof *visits);
    struct range whole = {visits, visits + count, policy->clients, 1, NO_LIMIT};
    bool ok = true;

    search.spare = xcalloc(count, sizeof *search.spare);
    search.is_denied = xcalloc(traffic->clients.count, sizeof *search.is_denied);
    search.decider = decider_create(traffic);
    search.decider->has_bans = false;
    memset(search.decider->settings, 0, traffic->policy_count * sizeof *search.decider->settings);

    for (search.kind = 0; ok && search.kind < SETTING_COUNT; search.kind++) {
        list_visits(&search, visits);
        whole.least = search.kind == SETTING_SIZE && policy_is(policy, "leaky-bucket") ? 0 : 1;

        /* A limit of 0 denies everything, whatever the burst. */
        if (search.kind == SETTING_SIZE && (!bucket_size_key(policy) || policy->info.count == 0))
            record(&search, whole, NO_LIMIT);
        else
            ok = search_ranges(&search, whole);
    }
    decider_free(search.decider);
    free(search.is_denied);
    free(search.spare);
    free(visits);
    return ok;
}
