#include "support/lease_store.h"

#include "algorithm/registry.h"

struct store store_open(const struct quota *quota, uint64_t now)
{
    return (struct store){quota, {quota->algorithm->initial_state(&quota->params, now, 0), NULL}};
}

static uint64_t units_of(const struct store *store, int64_t milli)
{
    return cost_units(&store->quota->params, (uint64_t)milli);
}

static int64_t milli_of(const struct store *store, uint64_t units)
{
    return (int64_t)convert_units(&store->quota->params,
                                  &(struct params){.units_per_token = THOUSAND}, units);
}

static int64_t used_of(const struct store *store, uint64_t now)
{
    const struct quota *quota = store->quota;
    return milli_of(store, quota->algorithm->usage(&quota->params, store->record, now).used);
}

static void charge(struct store *store, int64_t milli, uint64_t now)
{
    const struct quota *quota = store->quota;

    if (milli > 0)
        store->record.state =
            quota->algorithm->charge(&quota->params, store->record, now, units_of(store, milli));
}

static void give_back(struct store *store, const struct order *order, uint64_t now)
{
    const struct quota *quota = store->quota;
    struct receipt lease = {units_of(store, order->returned),
                            (uint64_t)order->leased_us * NS_PER_US, INT64_MAX, 0};

    if (order->returned > 0 && order->leased_us > 0)
        store->record.state =
            quota->has_windows
                ? quota->algorithm->undo(&quota->params, store->record, now, lease)
                : quota->algorithm->refund(&quota->params, store->record, now, lease.cost);
}

static int64_t grant_for(const struct order *order, int64_t spare)
{
    if (order->most <= 0 || spare <= 0)
        return 0;

    uint64_t share = max_u64((uint64_t)order->least, (uint64_t)(spare / (2 * order->hosts)));
    return (int64_t)min_u64(min_u64((uint64_t)order->most, (uint64_t)spare), share) / order->step *
           order->step;
}

struct reply store_run(struct store *store, const struct order *order, int64_t *last_report,
                       uint64_t now)
{
    const struct quota *quota = store->quota;
    struct reply reply = {.now_us = (int64_t)(now / NS_PER_US), .leased_us = 1};

    give_back(store, order, now);
    if (order->owed > 0 && order->report > *last_report) {
        *last_report = order->report;
        charge(store, order->owed, now);
    }
    reply.is_admitted = order->cost > 0 && used_of(store, now) + order->cost <= order->capacity;
    charge(store, reply.is_admitted ? order->cost : 0, now);
    reply.granted = grant_for(order, order->capacity - used_of(store, now));
    charge(store, reply.granted, now);

    reply.current = used_of(store, now);
    reply.spare = order->capacity - reply.current;
    if (quota->has_windows) {
        reply.ends_us = (int64_t)((now + window_left(&quota->params, now)) / NS_PER_US);
        reply.leased_us = reply.ends_us - order->period_us;
    }
    if (quota->row == ALGORITHM_sliding_counter) {
        struct counts counts = counter_unpack(&quota->params, store->record.state, now);
        reply.previous = milli_of(store, counts.previous);
        reply.current = milli_of(store, counts.current);
    }
    return reply;
}
