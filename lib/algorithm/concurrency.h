/* The limit on permits held at once. These functions only read the permit array; permit_array.h
 * describes how it is written.
 *
 * A request takes the lowest free entry, so a scan is as long as the key's recent peak. An admitted
 * request always finds an entry among the first N. One extra entry holds the forced charges that do
 * not fit there.
 */
#pragma once

#include "algorithm/permit_array.h"

/* With two 14-bit fields in the state, 19 bits remain for the version. */
#define PERMITS_MAX 16000

/* A permit holds its id in the high bits, and the index of its entry in the low bits. */
#define PERMIT_INDEX_BITS ENTRY_AMOUNT_BITS

static inline uint64_t permit_number(uint64_t id, uint64_t index)
{
    return id != 0 ? id << PERMIT_INDEX_BITS | index : 0;
}

static inline void permits_prepare(const struct limit *limit, struct params *params)
{
    *params = whole_token_params(limit);
    permit_array_set_cells(params, (params->capacity + 1) * WORDS_PER_ENTRY);
}

/* A key that is inserted again in its old slot must not repeat its old versions (ABA). */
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
    uint64_t extent; /* one past the last entry that is held */
    uint64_t newest; /* the entry that expires last; not in a record's summary */
    uint64_t first_expiry_us;
    uint64_t last_expiry_us; /* a record's summary has 0 if it does not know this */
};

/* Sums the permits that will still be held at `then`. */
static inline struct permit_summary
permits_count_at(const struct params *params, struct record record, uint64_t now, uint64_t then)
{
    struct permit_state fields = permit_state_unpack(params, record.state);
    struct permit_summary summary = {.first_free = fields.extent, .first_expiry_us = UINT64_MAX};

    for (uint64_t index = 0; index < fields.extent; index++) {
        struct permit_entry entry = permit_array_get(params, record, fields, now, index);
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

static inline bool has_summary_at(struct record record, uint64_t now)
{
    return record.summary && record.summary->first_expiry_us > now / NS_PER_US;
}

static inline struct permit_summary permits_count(const struct params *params, struct record record,
                                                  uint64_t now)
{
    return record.summary && record.summary->last_expiry_us != 0 && has_summary_at(record, now)
               ? *record.summary
               : permits_count_at(params, record, now, now);
}

/* Returns zeros unless the entry is held. */
static inline struct permit_entry permits_entry(const struct params *params, struct record record,
                                                uint64_t now, uint64_t index)
{
    struct permit_state fields = permit_state_unpack(params, record.state);
    struct permit_entry entry = {0};

    if (index < fields.extent)
        entry = permit_array_get(params, record, fields, now, index);
    return entry_is_held(entry, now) ? entry : (struct permit_entry){0};
}

static inline bool permits_is_live(const struct params *params, struct record record, uint64_t now)
{
    return permit_array_is_copying(params, record.state) ||
           permits_count(params, record, now).held > 0;
}

/* The last write's time follows from the expiry that it stored, but a release stores none. */
static inline bool permits_may_be_newer(const struct params *params, struct record record,
                                        uint64_t now)
{
    struct permit_state fields = permit_state_unpack(params, record.state);

    return fields.write == WRITE_SHRINK || fields.index >= fields.extent ||
           cell_time_us(shared_load(&permit_array_at(record.cells, fields.index)->state)) >
               round_up_to_us(now + params->window_ns);
}

static inline uint64_t permits_acquire(const struct params *params, struct record record,
                                       struct permit_summary summary, uint64_t index,
                                       uint64_t amount)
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
    struct permit_summary summary =
        has_summary_at(record, now) ? *record.summary : permits_count_at(params, record, now, now);

    if (summary.held + cost > params->capacity)
        return (struct step){.admitted = false};
    return (struct step){true, summary.held + cost < params->capacity,
                         .state =
                             permits_acquire(params, record, summary, summary.first_free, cost)};
}

/* If the first N entries are held, the charge is added to the extra entry. Permits issued under an
 * earlier, higher limit may occupy it, and are skipped. */
static inline uint64_t permits_charge(const struct params *params, struct record record,
                                      uint64_t now, uint64_t cost)
{
    struct permit_summary summary = permits_count(params, record, now);
    uint64_t index = min_u64(summary.first_free, params->capacity);

    while (index + 1 < permit_array_length(params) &&
           permits_entry(params, record, now, index).id != 0)
        index++;
    return permits_acquire(params, record, summary, index,
                           permits_entry(params, record, now, index).amount + cost);
}

/* Freeing the last entry only shrinks the extent, and needs no write to the array. */
static inline uint64_t permits_modify(const struct params *params, struct record record,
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
    return permits_modify(params, record, WRITE_SHRINK, index, amount);
}

static inline uint64_t permits_newest(const struct params *params, struct record record)
{
    struct permit_state fields = permit_state_unpack(params, record.state);
    return permit_number(permit_array_get(params, record, fields, 0, fields.index).id,
                         fields.index);
}

static inline struct step permits_change(const struct params *params, struct record record,
                                         uint64_t now, uint64_t permit, enum entry_write write)
{
    uint64_t index = low_bits(permit, PERMIT_INDEX_BITS);
    struct permit_entry entry = permits_entry(params, record, now, index);

    if (entry.id == 0 || entry.id != permit >> PERMIT_INDEX_BITS)
        return (struct step){.admitted = false};
    return (struct step){true, .state = permits_modify(params, record, write, index,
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

/* A binary search. It tries the first expiry first, because that is usually enough. */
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
           permits_entry(params, record, now, params->capacity).id != 0;
}

static inline uint64_t permits_inherit(const struct params *params, struct record initial_state,
                                       uint64_t now, struct migration_source source)
{
    struct permit_state fields = permit_state_unpack(params, initial_state.state);

    fields.extent = min_u64(permits_count(source.params, source.record, now).extent,
                            permit_array_length(params));
    fields.write = WRITE_COPY;
    return permit_state_pack(params, fields);
}

static const struct permit_calls concurrency_permits = {
    .newest = permits_newest,
    .release = permits_release,
    .renew = permits_renew,
    .refundable = permits_refundable,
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
    .set_cells = permit_array_set_cells,
    .is_copying = permit_array_is_copying,
    .copy = permit_array_copy,
    .is_consistent = permit_array_is_consistent,
    .permits = &concurrency_permits,
};
