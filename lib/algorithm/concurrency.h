/* A limit on permits held at once. These functions only read the seats; permit_ledger.h says how
 * they are written.
 *
 * A request takes the lowest free seat, so a scan is as long as the key's recent peak. One that is
 * admitted always finds a seat among the first N. One more holds the forced charges that do not.
 */
#pragma once

#include "algorithm/permit_array.h"

/* Two fields of 14 bits leave the version 19. */
#define PERMITS_MAX 16000

/* A permit is its name above the index of its seat. */
#define PERMIT_INDEX_BITS ENTRY_AMOUNT_BITS

static inline void permits_prepare(const struct limit *limit, struct params *params)
{
    *params = whole_token_params(limit);
    permit_array_set_cells(params, (params->capacity + 1) * WORDS_PER_ENTRY);
}

/* A key that comes back to its old slot must not repeat its old versions. */
static inline uint64_t permits_initial_state(const struct params *params, uint64_t now,
                                             uint64_t claim_id)
{
    (void)now;
    return permit_state_pack(params, (struct permit_state){.version = fibonacci_hash(claim_id)});
}

static inline bool entry_is_held(struct permit_entry entry, uint64_t now)
{
    return entry.amount > 0 && entry.expiry_us > now / NS_PER_US;
}

struct permit_summary {
    uint64_t held;
    uint64_t first_free;
    uint64_t extent; /* just past the last seat that is held */
    uint64_t newest; /* the seat that lapses last */
    uint64_t first_expiry_us;
    uint64_t last_expiry_us;
};

/* The permits that will still be held at `then`. */
static inline struct permit_summary
permits_count_at(const struct params *params, struct record record, uint64_t now, uint64_t then)
{
    struct permit_state array = permit_state_unpack(params, record.state);
    struct permit_summary summary = {.first_free = array.extent, .first_expiry_us = UINT64_MAX};

    for (uint64_t index = 0; index < array.extent; index++) {
        struct permit_entry entry = permit_array_get(params, record, array, now, index);
        if (!entry_is_held(entry, then)) {
            summary.first_free = min_u64(summary.first_free, index);
            continue;
        }

        summary.held += entry.amount;
        summary.extent = index + 1;
        summary.newest = entry.expiry_us >= summary.last_expiry_us ? index : summary.newest;
        summary.first_expiry_us = min_u64(summary.first_expiry_us, entry.expiry_us);
        summary.last_expiry_us = max_u64(summary.last_expiry_us, entry.expiry_us);
    }
    return summary;
}

static inline struct permit_summary permits_count(const struct params *params, struct record record,
                                                  uint64_t now)
{
    return permits_count_at(params, record, now, now);
}

/* All zero unless it is held. */
static inline struct permit_entry permits_entry(const struct params *params, struct record record,
                                                uint64_t now, uint64_t index)
{
    struct permit_state array = permit_state_unpack(params, record.state);
    struct permit_entry entry = {0};

    if (index < array.extent)
        entry = permit_array_get(params, record, array, now, index);
    return entry_is_held(entry, now) ? entry : (struct permit_entry){0};
}

static inline bool permits_is_live(const struct params *params, struct record record, uint64_t now)
{
    return permit_array_is_copying(params, record.state) ||
           permits_count(params, record, now).held > 0;
}

/* The expiry that the last order wrote tells its time, but a release writes none. */
static inline bool permits_may_be_newer(const struct params *params, struct record record,
                                        uint64_t now)
{
    struct permit_state array = permit_state_unpack(params, record.state);

    return array.write == WRITE_SHRINK || array.index >= array.extent ||
           cell_time_us(shared_load(&permit_array_at(record.cells, array.index)->state)) >
               round_up_to_us(now + params->window_ns);
}

static inline uint64_t permits_take(const struct params *params, struct record record,
                                    struct permit_summary summary, uint64_t index, uint64_t amount)
{
    struct permit_state next = {
        .extent = max_u64(summary.extent, index + 1),
        .index = index,
        .amount = min_u64(amount, ENTRY_AMOUNT_MAX),
        .write = WRITE_ACQUIRE,
    };
    return permit_array_next_state(params, record, next);
}

static inline struct step permits_step(const struct params *params, struct record record,
                                       uint64_t now, uint64_t cost)
{
    struct permit_summary summary = permits_count(params, record, now);

    if (summary.held + cost > params->capacity)
        return (struct step){.admitted = false};
    return (struct step){true, summary.held + cost < params->capacity,
                         permits_take(params, record, summary, summary.first_free, cost)};
}

/* With the first N seats held, it joins the charges in the next one. Permits from under a higher
 * limit may sit there, and are passed over. */
static inline uint64_t permits_charge(const struct params *params, struct record record,
                                      uint64_t now, uint64_t cost)
{
    struct permit_summary summary = permits_count(params, record, now);
    uint64_t index = min_u64(summary.first_free, params->capacity);

    while (index + 1 < permit_array_length(params) &&
           permits_entry(params, record, now, index).name != 0)
        index++;
    return permits_take(params, record, summary, index,
                        permits_entry(params, record, now, index).amount + cost);
}

/* Freeing the last seat takes no write to it. */
static inline uint64_t permits_amend(const struct params *params, struct record record,
                                     enum entry_write write, uint64_t index, uint64_t amount)
{
    uint64_t extent = permit_state_unpack(params, record.state).extent;
    struct permit_state next = {
        .extent = amount == 0 && index + 1 == extent ? index : extent,
        .index = index,
        .amount = amount,
        .write = write,
    };
    return permit_array_next_state(params, record, next);
}

static inline uint64_t permits_refundable(const struct params *params, struct record record,
                                          uint64_t now)
{
    return permits_entry(params, record, now, permits_count(params, record, now).newest).amount;
}

static inline uint64_t permits_refund(const struct params *params, struct record record,
                                      uint64_t now, uint64_t cost)
{
    uint64_t index = permits_count(params, record, now).newest;
    uint64_t amount = subtract_or_zero(permits_entry(params, record, now, index).amount, cost);
    return permits_amend(params, record, WRITE_SHRINK, index, amount);
}

static inline uint64_t permits_newest(const struct params *params, struct record record)
{
    struct permit_state array = permit_state_unpack(params, record.state);
    uint64_t name = permit_array_get(params, record, array, 0, array.index).name;
    return name != 0 ? name << PERMIT_INDEX_BITS | array.index : 0;
}

static inline struct step permits_change(const struct params *params, struct record record,
                                         uint64_t now, uint64_t permit, enum entry_write write)
{
    uint64_t index = low_bits(permit, PERMIT_INDEX_BITS);
    struct permit_entry entry = permits_entry(params, record, now, index);

    if (entry.name == 0 || entry.name != permit >> PERMIT_INDEX_BITS)
        return (struct step){.admitted = false};
    return (struct step){true, .state = permits_amend(params, record, write, index,
                                                      write == WRITE_RENEW ? entry.amount : 0)};
}

static inline struct step permits_release(const struct params *params, struct record record,
                                          uint64_t now, uint64_t permit)
{
    return permits_change(params, record, now, permit, WRITE_SHRINK);
}

static inline struct step permits_renew(const struct params *params, struct record record,
                                        uint64_t now, uint64_t permit)
{
    return permits_change(params, record, now, permit, WRITE_RENEW);
}

static inline uint64_t permits_undo(const struct params *params, struct record record, uint64_t now,
                                    struct receipt receipt)
{
    struct step step = permits_release(params, record, now, receipt.permit);
    return step.admitted ? step.state : record.state;
}

static inline struct usage permits_usage(const struct params *params, struct record record,
                                         uint64_t now)
{
    struct permit_summary summary = permits_count(params, record, now);

    if (summary.held == 0)
        return (struct usage){0};
    return (struct usage){summary.held, summary.last_expiry_us * NS_PER_US - now,
                          summary.first_expiry_us * NS_PER_US - now};
}

/* The first permit to lapse is mostly enough, so the search starts there. */
static inline uint64_t permits_wait(const struct params *params, struct record record, uint64_t now,
                                    uint64_t cost)
{
    struct permit_summary summary = permits_count(params, record, now);
    uint64_t high_us = summary.last_expiry_us;

    if (summary.held + cost == params->capacity + 1)
        high_us = min_u64(high_us, summary.first_expiry_us);
    for (uint64_t low_us = summary.first_expiry_us, tried_us = low_us; low_us < high_us;
         tried_us = low_us + (high_us - low_us) / 2) {
        struct permit_summary later = permits_count_at(params, record, now, tried_us * NS_PER_US);
        if (later.held + cost <= params->capacity)
            high_us = tried_us;
        else
            low_us = min_u64(max_u64(later.first_expiry_us, tried_us + 1), high_us);
    }
    return subtract_or_zero(high_us * NS_PER_US, now);
}

static inline bool permits_need_more_cells(const struct params *params, struct record record,
                                           uint64_t now)
{
    return !permit_array_is_settled(params, record) ||
           permits_count(params, record, now).extent > params->capacity + 1 ||
           permits_entry(params, record, now, params->capacity).name != 0;
}

static inline uint64_t permits_inherit(const struct params *params, struct record initial_state,
                                       uint64_t now, struct migration_source source)
{
    struct permit_state array = permit_state_unpack(params, initial_state.state);

    array.extent = min_u64(permits_count(source.params, source.record, now).extent,
                           permit_array_length(params));
    array.write = WRITE_COPY;
    return permit_state_pack(params, array);
}

static const struct permit_calls concurrency_permits = {
    .newest = permits_newest,
    .release = permits_release,
    .renew = permits_renew,
    .refundable = permits_refundable,
    .set_cells = permit_array_set_cells,
    .needs_more_cells = permits_need_more_cells,
};

static const struct algorithm concurrency = {
    .name = "concurrency",
    .takes = TAKES_HOLD,
    .count_max = PERMITS_MAX,
    .default_keys = 10000,
    .description = "",
    .prepare = permits_prepare,
    .initial_state = permits_initial_state,
    .is_live = permits_is_live,
    .may_be_newer = permits_may_be_newer,
    .step = permits_step,
    .charge = permits_charge,
    .refund = permits_refund,
    .undo = permits_undo,
    .inherit = permits_inherit,
    .usage = permits_usage,
    .wait = permits_wait,
    .is_settled = permit_array_is_settled,
    .settle = permit_array_settle,
    .is_copying = permit_array_is_copying,
    .copy = permit_array_copy,
    .is_consistent = permit_array_is_consistent,
    .permits = &concurrency_permits,
};
