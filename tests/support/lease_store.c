#include "support/lease_store.h"

#include "algorithm/registry.h"

struct lease_store lease_store_open(const struct quota *quota, uint64_t now)
{
    return (struct lease_store){quota,
                                {.state = quota->algorithm->initial_state(&quota->params, now, 0)}};
}

static uint64_t units_of(const struct lease_store *store, int64_t milli)
{
    return cost_units(&store->quota->params, (uint64_t)milli);
}

static int64_t milli_of(const struct lease_store *store, uint64_t units)
{
    return (int64_t)convert_units(&store->quota->params,
                                  &(struct params){.units_per_token = THOUSAND}, units);
}

static int64_t used_of(const struct lease_store *store, uint64_t now)
{
    const struct quota *quota = store->quota;
    return milli_of(store, quota->algorithm->usage(&quota->params, store->record, now).used);
}

static void charge(struct lease_store *store, int64_t milli, uint64_t now)
{
    const struct quota *quota = store->quota;

    if (milli > 0)
        store->record.state =
            quota->algorithm->charge(&quota->params, store->record, now, units_of(store, milli));
}

static void give_back(struct lease_store *store, const struct script_args *args, uint64_t now)
{
    const struct quota *quota = store->quota;
    struct receipt lease = {units_of(store, args->returned), (uint64_t)args->leased_us * NS_PER_US,
                            INT64_MAX, 0};

    if (args->returned > 0 && args->leased_us > 0)
        store->record.state =
            quota->has_windows
                ? quota->algorithm->undo(&quota->params, store->record, now, lease)
                : quota->algorithm->refund(&quota->params, store->record, now, lease.cost);
}

static int64_t grant_for(const struct script_args *args, int64_t spare)
{
    if (args->most <= 0 || spare <= 0)
        return 0;

    uint64_t share = max_u64((uint64_t)args->least, (uint64_t)(spare / (2 * args->hosts)));
    return (int64_t)min_u64(min_u64((uint64_t)args->most, (uint64_t)spare), share) / args->step *
           args->step;
}

struct script_reply lease_store_run(struct lease_store *store, const struct script_args *args,
                                    int64_t *last_report, uint64_t now)
{
    const struct quota *quota = store->quota;
    struct script_reply reply = {.now_us = (int64_t)(now / NS_PER_US), .leased_us = 1};

    give_back(store, args, now);
    if (args->owed > 0 && args->report > *last_report) {
        *last_report = args->report;
        charge(store, args->owed, now);
    }
    reply.is_admitted = args->cost > 0 && used_of(store, now) + args->cost <= args->capacity;
    charge(store, reply.is_admitted ? args->cost : 0, now);
    reply.granted = grant_for(args, args->capacity - used_of(store, now));
    charge(store, reply.granted, now);

    reply.current = used_of(store, now);
    reply.spare = args->capacity - reply.current;
    if (quota->has_windows) {
        reply.ends_us = (int64_t)((now + window_left(&quota->params, now)) / NS_PER_US);
        reply.leased_us = reply.ends_us - args->period_us;
    }
    if (quota->row == ALGORITHM_sliding_counter) {
        struct counts counts = counter_unpack(&quota->params, store->record.state, now);
        reply.previous = milli_of(store, counts.previous);
        reply.current = milli_of(store, counts.current);
    }
    return reply;
}
