/* A counter with its own expiry, for limiters that compare the count with a limit themselves.
 *
 *   state | form: 2 bits | is_set: 1 | end | value |
 *
 * A value of up to 22 bits leaves room for an end in milliseconds. A larger one has 32 bits, and
 * its end is rounded up to a second. Either end wraps after 17 years.
 */
#pragma once

#include <ratemap.h>

#include "algorithm/algorithm.h"

#define COUNTER_TTL_MAX_NS (NS_PER_DAY * 366 * 5)
#define COUNTER_FIELD_BITS 61

enum counter_form { COUNTER_ABSENT, COUNTER_SMALL, COUNTER_LARGE, COUNTER_PERMANENT };

struct counter {
    int64_t value;
    uint64_t left_ns; /* 0 if the key is absent, and INT64_MAX if it never expires */
    bool is_set;      /* by RATEMAP_COUNTER_SET, as a ban is; such a key is evicted last */
};

static inline unsigned plain_value_bits(enum counter_form form)
{
    return form == COUNTER_SMALL ? 22 : 32;
}

static inline uint64_t plain_tick_ns(enum counter_form form)
{
    return form == COUNTER_SMALL ? NS_PER_MS : NS_PER_SECOND;
}

static inline uint64_t plain_tick(enum counter_form form, uint64_t time_ns)
{
    return form == COUNTER_SMALL ? time_ns / NS_PER_MS : time_ns / NS_PER_SECOND;
}

static inline struct counter plain_decode(uint64_t state, uint64_t now)
{
    enum counter_form form = (enum counter_form)(state >> 62);
    unsigned bits = plain_value_bits(form);
    uint64_t tick = plain_tick(form, now), tick_ns = plain_tick_ns(form);
    uint64_t span_ns = low_bits((state >> bits) - tick, COUNTER_FIELD_BITS - bits) * tick_ns;
    struct counter found = {(int64_t)low_bits(state, bits) - (INT64_C(1) << (bits - 1)), INT64_MAX,
                            state >> COUNTER_FIELD_BITS & 1};

    if (form == COUNTER_PERMANENT)
        return found;
    if (form == COUNTER_ABSENT || span_ns == 0 || span_ns > COUNTER_TTL_MAX_NS + NS_PER_MINUTE)
        return (struct counter){0};
    found.left_ns = span_ns - (now - tick * tick_ns);
    return found;
}

/* The value fits in 32 bits. An end in milliseconds is rounded down, so that the time left is never
 * more than the time that was asked for. */
static inline uint64_t plain_encode(struct counter counter, uint64_t now)
{
    bool is_small = (uint64_t)(counter.value + (1 << 21)) < 1 << 22;
    enum counter_form form = counter.left_ns == INT64_MAX ? COUNTER_PERMANENT
                             : is_small                   ? COUNTER_SMALL
                                                          : COUNTER_LARGE;
    unsigned bits = plain_value_bits(form);
    uint64_t end = plain_tick(form, now + counter.left_ns + (is_small ? 0 : NS_PER_SECOND - 1));

    if (counter.left_ns == 0)
        return 0;
    return (uint64_t)form << 62 | (uint64_t)counter.is_set << COUNTER_FIELD_BITS |
           low_bits(form == COUNTER_PERMANENT ? 0 : end, COUNTER_FIELD_BITS - bits) << bits |
           (uint64_t)(counter.value + (INT64_C(1) << (bits - 1)));
}

/* A ratemap_counter call, and the result of its latest evaluation. */
struct counter_update {
    const ratemap_counter *request;
    struct counter result;
    int status;
};

static inline uint64_t plain_ttl_ns(const ratemap_counter *request)
{
    if (request->ttl_ns == RATEMAP_NEVER || (uint64_t)request->ttl_ns > COUNTER_TTL_MAX_NS)
        return INT64_MAX;
    return divide_up((uint64_t)request->ttl_ns, NS_PER_MS) * NS_PER_MS;
}

/* Returns RATEMAP_OK and sets `next`, or else returns why the counter stays as it is. */
static inline int plain_next(const ratemap_counter *request, struct counter old,
                             struct counter *next)
{
    bool exists = old.left_ns > 0, adds = request->action == RATEMAP_COUNTER_ADD;
    bool needs_key = (request->flags & RATEMAP_COUNTER_IF_PRESENT) ||
                     request->action == RATEMAP_COUNTER_GET ||
                     request->action == RATEMAP_COUNTER_DELETE;

    *next = request->action == RATEMAP_COUNTER_GET ? old : (struct counter){0};
    if (exists ? request->flags & RATEMAP_COUNTER_IF_ABSENT : needs_key)
        return RATEMAP_DENIED;
    if (!adds && request->action != RATEMAP_COUNTER_SET)
        return RATEMAP_OK;

    bool overflows = __builtin_add_overflow(adds ? old.value : 0, request->amount, &next->value);
    if ((request->flags & RATEMAP_COUNTER_BOUNDED) &&
        (overflows || next->value < 0 || next->value > request->max))
        return RATEMAP_DENIED;
    next->is_set = adds ? old.is_set : !(request->flags & RATEMAP_COUNTER_IF_ABSENT);
    next->left_ns = adds && exists && !(request->flags & RATEMAP_COUNTER_RENEW)
                        ? old.left_ns
                        : plain_ttl_ns(request);
    return overflows || next->value != (int32_t)next->value ? RATEMAP_ERR_RANGE : RATEMAP_OK;
}

/* Whether the call would store something for a key that is absent. */
static inline bool plain_would_create(const ratemap_counter *request)
{
    struct counter next;

    return plain_next(request, (struct counter){0}, &next) == RATEMAP_OK && next.left_ns > 0;
}

/* The step is admitted only if it has a state to store. */
static inline struct step plain_update(struct record record, uint64_t now,
                                       struct counter_update *update)
{
    struct counter next;

    update->result = plain_decode(record.state, now);
    update->status = plain_next(update->request, update->result, &next);
    if (update->status != RATEMAP_OK || update->request->action == RATEMAP_COUNTER_GET)
        return (struct step){.admitted = false};

    uint64_t state = plain_encode(next, now);
    update->result = plain_decode(state, now);
    return (struct step){true, .state = state};
}

/* ---- What the table, migrations and `peek` need ---- */

static inline void plain_prepare(const struct limit *limit, struct params *params)
{
    *params = whole_token_params(limit);
}

static inline uint64_t plain_initial_state(const struct params *params, uint64_t now,
                                           uint64_t claim_id)
{
    (void)params, (void)now, (void)claim_id;
    return 0;
}

static inline struct usage plain_usage(const struct params *params, struct record record,
                                       uint64_t now)
{
    struct counter found = plain_decode(record.state, now);

    (void)params;
    return (struct usage){found.value > 0 ? (uint64_t)found.value : 0, found.left_ns,
                          found.left_ns};
}

static inline bool plain_is_live(const struct params *params, struct record record, uint64_t now)
{
    return plain_usage(params, record, now).reset_after_ns > 0;
}

static inline bool plain_is_evicted_last(struct record record)
{
    return record.state >> COUNTER_FIELD_BITS & 1;
}

static inline struct step plain_step(const struct params *params, struct record record,
                                     uint64_t now, uint64_t cost)
{
    return (struct step){plain_usage(params, record, now).used + cost <= params->capacity,
                         .state = record.state};
}

static inline uint64_t plain_wait(const struct params *params, struct record record, uint64_t now,
                                  uint64_t cost)
{
    (void)cost;
    return plain_usage(params, record, now).reset_after_ns;
}

static inline uint64_t plain_inherit(const struct params *params, struct record initial_state,
                                     uint64_t now, struct migration_source source)
{
    (void)params, (void)initial_state, (void)now;
    return source.record.state;
}

/* Only an update changes a counter, and check/call.c refuses the other actions. */
static inline uint64_t plain_keep(const struct params *params, struct record record, uint64_t now,
                                  uint64_t cost)
{
    (void)params, (void)now, (void)cost;
    return record.state;
}

static inline uint64_t plain_undo(const struct params *params, struct record record, uint64_t now,
                                  struct receipt receipt)
{
    return plain_keep(params, record, now, receipt.cost);
}

static const struct algorithm plain_counter = {
    .name = "counter",
    .count_max = INT32_MAX,
    .default_keys = 100000,
    .description = "",
    .prepare = plain_prepare,
    .initial_state = plain_initial_state,
    .is_live = plain_is_live,
    .is_evicted_last = plain_is_evicted_last,
    .step = plain_step,
    .charge = plain_keep,
    .refund = plain_keep,
    .update = plain_update,
    .undo = plain_undo,
    .inherit = plain_inherit,
    .usage = plain_usage,
    .wait = plain_wait,
};
