/* The public calls for the stores of other limiters: updating a counter, and clearing a table. */
#include "check/call.h"
#include "engine/count_keys.h"

#define COUNTER_FLAGS (2 * (uint32_t)RATEMAP_COUNTER_BOUNDED - 1)

static bool is_valid(const ratemap_counter *counter)
{
    return sized_is_valid(counter, COUNTER_SIZE_MIN) &&
           sized_is_understood(counter, sizeof *counter) &&
           (unsigned)counter->action <= RATEMAP_COUNTER_DELETE &&
           !(counter->flags & ~COUNTER_FLAGS) && counter->ttl_ns >= RATEMAP_NEVER;
}

int ratemap_count(ratemap_policy *policy, const void *key, size_t key_len, ratemap_counter *counter)
{
    struct counter_update update = {.request = counter};
    struct call call = call_init(ACTION_UPDATE, BY_CLOCK);
    int status =
        is_valid(counter) ? call_prepare(&call, policy, key, key_len, 1) : RATEMAP_ERR_ARGUMENT;

    if (status < 0)
        return status;
    call.update = &update;
    status = call_start(&call, NULL).error;
    counter->value = update.result.value;
    counter->left_ns =
        update.result.left_ns == INT64_MAX ? RATEMAP_NEVER : (int64_t)update.result.left_ns;
    return status < 0 ? status : update.status;
}

struct clearing {
    ratemap_policy *policy;
    int count; /* or an error */
};

static void clear_key(const struct view *view, const struct slot_ref *key, uint64_t now,
                      void *context)
{
    struct clearing *clearing = context;
    struct call call = call_init(ACTION_RESET, BY_CLOCK);
    bool is_live = view->algorithm->is_live(&view->params, view_record(view, *key), now);

    call.policy = clearing->policy;
    call.fingerprint = fingerprint_of(key->seen.tag);

    int status = clearing->count < 0 ? clearing->count : call_start(&call, NULL).error;
    clearing->count = status < 0 ? status : clearing->count + is_live;
}

/* Keys only move from the previous table to the current one, so this order misses none. */
static bool clear_keys(const struct view *view, void *clearing)
{
    return (!view->previous || visit_keys(view->previous, clear_key, clearing)) &&
           visit_keys(view, clear_key, clearing);
}

int ratemap_policy_reset(ratemap_policy *policy)
{
    struct clearing clearing = {policy, 0};

    if (!policy || !policy->is_dynamic)
        return RATEMAP_ERR_ARGUMENT;

    int status = policy_read(policy, clear_keys, &clearing);
    return status == RATEMAP_OK || status == RATEMAP_ERR_REMOVED ? clearing.count : status;
}
