/* How a check asks the syncer, and gets its answer. */
#pragma once

#include "cluster/mailbox/leader.h"
#include "cluster/lease/key_digest.h"
#include "cluster/lease/script_args.h"
#include "region/clock.h"

/* A process's view of the region's exchange. */
struct exchange {
    struct exchange_area *area; /* NULL until the region has one */
    struct sync_board *board;
    struct region_clock clock;
};

/* Both travel as words, so their layout and their numbers are part of the region's format. One with
 * a purpose or a verdict that its reader does not know counts as unanswered. */
struct request {
    uint64_t policy; /* its block's offset */
    uint64_t purpose;
    uint64_t cost; /* in thousandths */
    uint64_t fingerprint;
    struct key_name name;
    uint64_t charged_us; /* for an undo, as its answer gave it */
};

enum verdict_kind {
    VERDICT_UNREACHABLE = 0,
    VERDICT_ADMITTED = 1, /* or done */
    VERDICT_DENIED = 2,
};

struct answer {
    uint64_t verdict;
    double remaining;
    double debt;
    int64_t retry_after_ns, reset_after_ns, more_after_ns, delay_ns;
    uint64_t charged_us;  /* by Redis's clock */
    uint64_t answered_ns; /* by the region's */
};

ASSERT_OFFSET(request, purpose, 8);
ASSERT_OFFSET(request, cost, 16);
ASSERT_OFFSET(request, fingerprint, 24);
ASSERT_OFFSET(request, name, 32);
ASSERT_OFFSET(request, charged_us, 48);
ASSERT_SIZE(request, 56);

ASSERT_OFFSET(answer, remaining, 8);
ASSERT_OFFSET(answer, debt, 16);
ASSERT_OFFSET(answer, retry_after_ns, 24);
ASSERT_OFFSET(answer, reset_after_ns, 32);
ASSERT_OFFSET(answer, more_after_ns, 40);
ASSERT_OFFSET(answer, delay_ns, 48);
ASSERT_OFFSET(answer, charged_us, 56);
ASSERT_OFFSET(answer, answered_ns, 64);
ASSERT_SIZE(answer, 72);

static inline bool request_is_awaited(const struct request *request)
{
    return request->purpose != PURPOSE_LEASE && request->purpose != PURPOSE_UNDO;
}

/* A request is known by a serial other than 0. Later ones have higher serials. */

/* Returns 0 if there is no room. `wanted_until` is when the caller will stop waiting. */
uint64_t exchange_post(const struct exchange *exchange, const struct request *request,
                       uint64_t wanted_until);

/* False while there is no answer. Otherwise the request is over. */
bool exchange_collect(const struct exchange *exchange, uint64_t serial, struct answer *answer);

/* Ends the request. True if it had been answered after all. */
bool exchange_withdraw(const struct exchange *exchange, uint64_t serial, struct answer *answer);

/* May end early. */
void exchange_await(const struct exchange *exchange, uint64_t serial, uint64_t most_ns);

/* The rest is for the syncer. */

/* Writes the serials of the requests that are new, the oldest first, and returns how many. With
 * `is_thorough` it also finds those that a dead process has left half announced. */
size_t exchange_list(const struct exchange *exchange, bool is_thorough,
                     uint64_t serials[EXCHANGE_CELLS]);

/* False if it has been withdrawn. */
bool exchange_take(const struct exchange *exchange, uint64_t serial, struct request *request);
bool exchange_is_wanted(const struct exchange *exchange, uint64_t serial);
bool exchange_answer(const struct exchange *exchange, uint64_t serial, const struct answer *answer);
