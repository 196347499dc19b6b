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
#define PERMIT_INDEX_BITS SEAT_AMOUNT_BITS

static inline void permits_prepare(const struct limit *limit, struct params *params)
{
    *params = whole_token_params(limit);
    ledger_set_cells(params, (params->capacity + 1) * WORDS_PER_SEAT);
}

/* A key that comes back to its old slot must not repeat its old versions. */
static inline uint64_t permits_blank(const struct params *params, uint64_t now, uint64_t ticket)
{
    (void)now;
    return ledger_pack(params, (struct ledger){.version = scatter(ticket)});
}

static inline bool seat_is_held(struct seat seat, uint64_t now)
{
    return seat.amount > 0 && seat.expiry_us > now / NS_PER_US;
}

struct census {
    uint64_t held;
    uint64_t first_free;
    uint64_t extent; /* just past the last seat that is held */
    uint64_t newest; /* the seat that lapses last */
    uint64_t first_expiry_us;
    uint64_t last_expiry_us;
};

/* The permits that will still be held at `then`. */
static inline struct census permits_count_at(const struct params *params, struct record record,
                                             uint64_t now, uint64_t then)
{
    struct ledger ledger = ledger_unpack(params, record.state);
    struct census census = {.first_free = ledger.extent, .first_expiry_us = UINT64_MAX};

    for (uint64_t index = 0; index < ledger.extent; index++) {
        struct seat seat = ledger_seat(params, record, ledger, now, index);
        if (!seat_is_held(seat, then)) {
            census.first_free = min_u64(census.first_free, index);
            continue;
        }

        census.held += seat.amount;
        census.extent = index + 1;
        census.newest = seat.expiry_us >= census.last_expiry_us ? index : census.newest;
        census.first_expiry_us = min_u64(census.first_expiry_us, seat.expiry_us);
        census.last_expiry_us = max_u64(census.last_expiry_us, seat.expiry_us);
    }
    return census;
}

static inline struct census permits_count(const struct params *params, struct record record,
                                          uint64_t now)
{
    return permits_count_at(params, record, now, now);
}

/* All zero unless it is held. */
static inline struct seat permits_seat(const struct params *params, struct record record,
                                       uint64_t now, uint64_t index)
{
    struct ledger ledger = ledger_unpack(params, record.state);
    struct seat seat = {0};

    if (index < ledger.extent)
        seat = ledger_seat(params, record, ledger, now, index);
    return seat_is_held(seat, now) ? seat : (struct seat){0};
}

static inline bool permits_is_live(const struct params *params, struct record record, uint64_t now)
{
    return ledger_is_copying(params, record.state) || permits_count(params, record, now).held > 0;
}

/* The expiry that the last order wrote tells its time, but a release writes none. */
static inline bool permits_may_be_newer(const struct params *params, struct record record,
                                        uint64_t now)
{
    struct ledger ledger = ledger_unpack(params, record.state);

    return ledger.order == ORDER_SHRINK || ledger.index >= ledger.extent ||
           cell_time_us(shared_load(&seat_at(record.cells, ledger.index)->state)) >
               round_up_to_us(now + params->window_ns);
}

static inline uint64_t permits_take(const struct params *params, struct record record,
                                    struct census census, uint64_t index, uint64_t amount)
{
    struct ledger next = {
        .extent = max_u64(census.extent, index + 1),
        .index = index,
        .amount = min_u64(amount, SEAT_AMOUNT_MAX),
        .order = ORDER_TAKE,
    };
    return ledger_order(params, record, next);
}

static inline struct step permits_step(const struct params *params, struct record record,
                                       uint64_t now, uint64_t cost)
{
    struct census census = permits_count(params, record, now);

    if (census.held + cost > params->capacity)
        return (struct step){.admitted = false};
    return (struct step){true, census.held + cost < params->capacity,
                         permits_take(params, record, census, census.first_free, cost)};
}

/* With the first N seats held, it joins the charges in the next one. Permits from under a higher
 * limit may sit there, and are passed over. */
static inline uint64_t permits_charge(const struct params *params, struct record record,
                                      uint64_t now, uint64_t cost)
{
    struct census census = permits_count(params, record, now);
    uint64_t index = min_u64(census.first_free, params->capacity);

    while (index + 1 < seat_count(params) && permits_seat(params, record, now, index).name != 0)
        index++;
    return permits_take(params, record, census, index,
                        permits_seat(params, record, now, index).amount + cost);
}

/* Freeing the last seat takes no write to it. */
static inline uint64_t permits_amend(const struct params *params, struct record record,
                                     enum seat_order order, uint64_t index, uint64_t amount)
{
    uint64_t extent = ledger_unpack(params, record.state).extent;
    struct ledger next = {
        .extent = amount == 0 && index + 1 == extent ? index : extent,
        .index = index,
        .amount = amount,
        .order = order,
    };
    return ledger_order(params, record, next);
}

static inline uint64_t permits_refundable(const struct params *params, struct record record,
                                          uint64_t now)
{
    return permits_seat(params, record, now, permits_count(params, record, now).newest).amount;
}

static inline uint64_t permits_refund(const struct params *params, struct record record,
                                      uint64_t now, uint64_t cost)
{
    uint64_t index = permits_count(params, record, now).newest;
    uint64_t amount = subtract_or_zero(permits_seat(params, record, now, index).amount, cost);
    return permits_amend(params, record, ORDER_SHRINK, index, amount);
}

static inline uint64_t permits_newest(const struct params *params, struct record record)
{
    struct ledger ledger = ledger_unpack(params, record.state);
    uint64_t name = ledger_seat(params, record, ledger, 0, ledger.index).name;
    return name != 0 ? name << PERMIT_INDEX_BITS | ledger.index : 0;
}

static inline struct step permits_change(const struct params *params, struct record record,
                                         uint64_t now, uint64_t permit, enum seat_order order)
{
    uint64_t index = low_bits(permit, PERMIT_INDEX_BITS);
    struct seat seat = permits_seat(params, record, now, index);

    if (seat.name == 0 || seat.name != permit >> PERMIT_INDEX_BITS)
        return (struct step){.admitted = false};
    return (struct step){true, .state = permits_amend(params, record, order, index,
                                                      order == ORDER_RENEW ? seat.amount : 0)};
}

static inline struct step permits_release(const struct params *params, struct record record,
                                          uint64_t now, uint64_t permit)
{
    return permits_change(params, record, now, permit, ORDER_SHRINK);
}

static inline struct step permits_renew(const struct params *params, struct record record,
                                        uint64_t now, uint64_t permit)
{
    return permits_change(params, record, now, permit, ORDER_RENEW);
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
    struct census census = permits_count(params, record, now);

    if (census.held == 0)
        return (struct usage){0};
    return (struct usage){census.held, census.last_expiry_us * NS_PER_US - now,
                          census.first_expiry_us * NS_PER_US - now};
}

/* The first permit to lapse is mostly enough, so the search starts there. */
static inline uint64_t permits_wait(const struct params *params, struct record record, uint64_t now,
                                    uint64_t cost)
{
    struct census census = permits_count(params, record, now);
    uint64_t high_us = census.last_expiry_us;

    if (census.held + cost == params->capacity + 1)
        high_us = min_u64(high_us, census.first_expiry_us);
    for (uint64_t low_us = census.first_expiry_us, tried_us = low_us; low_us < high_us;
         tried_us = low_us + (high_us - low_us) / 2) {
        struct census later = permits_count_at(params, record, now, tried_us * NS_PER_US);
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
    return !ledger_is_settled(params, record) ||
           permits_count(params, record, now).extent > params->capacity + 1 ||
           permits_seat(params, record, now, params->capacity).name != 0;
}

static inline uint64_t permits_inherit(const struct params *params, struct record blank,
                                       uint64_t now, struct origin origin)
{
    struct ledger ledger = ledger_unpack(params, blank.state);

    ledger.extent =
        min_u64(permits_count(origin.params, origin.record, now).extent, seat_count(params));
    ledger.order = ORDER_COPY;
    return ledger_pack(params, ledger);
}

static const struct permit_calls concurrency_permits = {
    .newest = permits_newest,
    .release = permits_release,
    .renew = permits_renew,
    .refundable = permits_refundable,
    .set_cells = ledger_set_cells,
    .needs_more_cells = permits_need_more_cells,
};

static const struct algorithm concurrency = {
    .name = "concurrency",
    .takes = TAKES_HOLD,
    .count_max = PERMITS_MAX,
    .default_keys = 10000,
    .phrase = "",
    .prepare = permits_prepare,
    .blank = permits_blank,
    .is_live = permits_is_live,
    .may_be_newer = permits_may_be_newer,
    .step = permits_step,
    .charge = permits_charge,
    .refund = permits_refund,
    .undo = permits_undo,
    .inherit = permits_inherit,
    .usage = permits_usage,
    .wait = permits_wait,
    .is_settled = ledger_is_settled,
    .settle = ledger_settle,
    .is_copying = ledger_is_copying,
    .copy = ledger_copy,
    .is_sound = ledger_is_sound,
    .permits = &concurrency_permits,
};
