/* What can be asked of a key, and the result that comes back. */
#pragma once

#include <ratemap.h>

#include "algorithm/algorithm.h"
#include "base/sized_struct.h"
#include "engine/policy_clock.h"

enum action {
    ACTION_CHECK,
    ACTION_PEEK,
    ACTION_CHARGE,
    ACTION_REFUND,
    ACTION_UNDO,
    ACTION_RELEASE,
    ACTION_RENEW,
    ACTION_RESET,
    ACTION_RETURN, /* undoes a charge that a lease paid for */
    ACTION_UPDATE, /* reads or changes a plain counter */
};

/* A validated call on one key. It does not depend on a view, so it survives a reconfiguration. */
struct call {
    ratemap_policy *policy;
    enum action action;
    enum timing timing;
    bool is_counted;
    bool precedes_check; /* a peek of a multi-check, which may use a lease's overdraft */
    bool ignores_ban;    /* a peek that describes the key's usage */
    bool is_unawaited;   /* a charge or refund that does not wait for Redis */
    const void *key;     /* for the list of denied keys, and for the key's name in Redis */
    size_t key_len;
    uint64_t fingerprint;
    int64_t given_ns;
    struct receipt receipt;            /* its cost is in thousandths */
    struct sync_request *sync_request; /* NULL if Redis must not be asked */
    double *refunded;                  /* optional: a refund adds the tokens that it gave back */
    uint64_t credit_milli;             /* the part of the cost that the key's credit paid */
    uint32_t flags;                    /* the request's: RATEMAP_OWNED and RATEMAP_WEIGHT count */
    bool has_reclaimed;                /* it has looked for dead owners, which it does only once */
    bool has_charged_total;            /* of a fair share, whose key is still to be charged */
    struct waiter *waiter;             /* set together with `sync_request` */
    struct ownership *ownership;       /* NULL unless the permit's owner is to be recorded */
    double *used;                      /* optional: a fair share stores the key's own use here */
    struct counter_update *update;     /* with ACTION_UPDATE */
};

/* A call in the units of one view's algorithm. */
struct operation {
    enum action action;
    enum timing timing;
    uint64_t fingerprint;

    /* Every action uses the cost. The other fields identify an earlier request. An unfinished
     * refund sets the cost to the amount that is still to be refunded. */
    struct receipt receipt;
    struct ownership *ownership; /* this and the next are as in struct call */
    struct counter_update *update;
};

/* A plain admission has no flags. */
enum {
    RESULT_DENIED = 1,
    RESULT_WOULD_DENY = 2,
    RESULT_DELAYED = 4,
    RESULT_RAN_DRY = 8,
    RESULT_TABLE_FULL = 16,

    /* These mean that there is no decision yet. */
    RESULT_RETRY = 32,       /* the slot has changed, or the clock was read too early */
    RESULT_UNFINISHED = 64,  /* the view is stale, or a refund needs another CAS */
    RESULT_CAS_FAILED = 128, /* with RESULT_RETRY */
    RESULT_PENDING = 256, /* with RESULT_UNFINISHED: a reply from Redis, or a permit, is needed */

    /* These say where a cluster policy's decision came from. */
    RESULT_FROM_LEASE = 512, /* `now` is then the lease's expiry time, or 0 for credit */
    RESULT_FROM_SYNCER = 1024,
    RESULT_FALLBACK = 2048, /* from `on_unreachable` */

    /* These come from a key's records. */
    RESULT_BANNED = 4096,
    RESULT_UNLIMITED = 8192,
    RESULT_HAS_REASON = 16384, /* the next flag is valid, whatever the policy's own limit is */
    RESULT_TOO_COSTLY = 32768,

    /* With RESULT_UNFINISHED, these ask for work outside the read-side section. */
    RESULT_NEEDS_OWNER = 65536,
    RESULT_NEEDS_RECLAIM = 131072,
};

/* It is small enough to be returned in registers. */
struct check_result {
    uint32_t flags;
    int32_t error; /* 0, or a public error code */
    union {
        uint64_t now;      /* the time at which the key was evaluated */
        uint64_t refunded; /* instead, from a refund on this host: the units that it gave back */
    };
};

#define RETRY      ((struct check_result){.flags = RESULT_RETRY})
#define CAS_FAILED ((struct check_result){.flags = RESULT_RETRY | RESULT_CAS_FAILED})
#define UNFINISHED ((struct check_result){.flags = RESULT_UNFINISHED})
#define PENDING    ((struct check_result){.flags = RESULT_UNFINISHED | RESULT_PENDING})

static inline bool is_check_or_peek(enum action action)
{
    return action == ACTION_CHECK || action == ACTION_PEEK;
}

/* Whether the call is a check, or the peek that a multi-check makes before it. */
static inline bool call_is_check(const struct call *call)
{
    return call->action == ACTION_CHECK || (call->action == ACTION_PEEK && call->precedes_check);
}

/* Of a request's or a call's flags. */
static inline uint64_t weight_in(uint32_t flags)
{
    return max_u64(min_u64(low_bits(flags / RATEMAP_WEIGHT(1), WEIGHT_BITS), RATEMAP_WEIGHT_MAX),
                   1);
}

/* A public permit contains its key's fingerprint, so releasing it needs no key. */
enum { PERMIT_FINGERPRINT, PERMIT_NUMBER };

static inline ratemap_permit permit_pack(uint64_t fingerprint, uint64_t number)
{
    return (ratemap_permit){
        {[PERMIT_FINGERPRINT] = number ? fingerprint : 0, [PERMIT_NUMBER] = number}};
}
