/* ratemap: exact, lock-free rate limits shared by the processes of one host.
 *
 * These rules apply to the whole API:
 *
 *   - Every call is thread-safe and works in a forked child, with no initialization. The exceptions
 *     are ratemap_close and ratemap_worker_reload, which must not race with other calls on the same
 *     object.
 *   - A process may fork at any time. Once it has opened a map or created a worker, the library
 *     runs the fork hooks of liburcu-bp. A program that uses liburcu-bp itself must then not run
 *     them too, and must not fork inside its own read-side section.
 *   - The library never prints, exits or installs a signal handler. Its only threads are the
 *     syncer, which is started by ratemap_sync_start or by a worker, and the syncer's DNS lookups.
 *   - A check takes no lock, makes no system call and allocates no memory. The exceptions are a
 *     thread's first check, the first check after the policies change, parsing a JSON body, and
 *     those of RATEMAP_OWNED and ratemap_define.
 *   - With `scope = cluster`, that is true only while leased tokens are available. Otherwise any
 *     call on a key may wait for Redis, for up to `timeout`. With `max_wait`, a check may
 *     wait for a permit. An event loop uses RATEMAP_NOWAIT for both.
 *   - Anyone who can write a region's file can change its counts, or crash its users by truncating
 *     it. Grant access with `mode`, `owner` and `group` as carefully as for a database.
 *   - A key is 1 to RATEMAP_KEY_MAX arbitrary bytes.
 *   - A cost is rounded up to thousandths. A cost of 0 is admitted and charges nothing.
 *   - Times are nanoseconds since 1970, on the clock of ratemap_now.
 *   - A struct whose first field is `size` may get more fields at its end. Set `size` to its
 *     sizeof. A size below that of the struct's first release, or over 4096, gives
 *     RATEMAP_ERR_ARGUMENT. If the library is older than the header, input fields that it does not
 *     know must be zero. It leaves such output fields alone, and lowers `size` to what it filled.
 *   - Unknown flags and nonzero `reserved` fields give RATEMAP_ERR_ARGUMENT.
 */
#ifndef RATEMAP_H
#define RATEMAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RATEMAP_API __attribute__((visibility("default")))

/* The release of this header. Later releases only add to it. */
#define RATEMAP_VERSION_MAJOR 1
#define RATEMAP_VERSION_MINOR 1

#define RATEMAP_KEY_MAX  4096
#define RATEMAP_NAME_MAX 63
#define RATEMAP_NEVER    (-1)

/* A map: an open policy file, and the shared-memory region that holds its state. */
typedef struct ratemap ratemap;

/* A handle to a named policy. It is valid until ratemap_close, also in forked children, and it
 * follows every change to the policy. If the policy is removed, calls give RATEMAP_ERR_REMOVED
 * until it is added again. */
typedef struct ratemap_policy ratemap_policy;

/* Result codes. Errors are negative. */
enum {
    RATEMAP_OK = 0,
    RATEMAP_DENIED = 1,
    RATEMAP_PENDING = 2,    /* with RATEMAP_NOWAIT: poll the decision's ticket */
    RATEMAP_NEEDS_BODY = 3, /* with RATEMAP_BODY_ON_DEMAND: read the body, and call again */

    RATEMAP_ERR_ARGUMENT = -1,   /* a NULL policy, or invalid options */
    RATEMAP_ERR_KEY = -2,        /* NULL, empty, or over RATEMAP_KEY_MAX bytes */
    RATEMAP_ERR_COST = -3,       /* negative or not finite */
    RATEMAP_ERR_TIME = -4,       /* negative, or over a second ahead in a named region */
    RATEMAP_ERR_CONFIG = -5,     /* the policy file is unreadable or invalid */
    RATEMAP_ERR_NO_REGION = -6,  /* the region is missing, and may not be created */
    RATEMAP_ERR_PERMISSION = -7, /* permission to open the region was denied */
    RATEMAP_ERR_DAMAGED = -8,    /* the file is not a region, or is corrupt */
    RATEMAP_ERR_VERSION = -9,    /* the region, or a policy in it, needs a newer library */
    RATEMAP_ERR_MISMATCH = -10,  /* the file to apply names a different region */
    RATEMAP_ERR_MEMORY = -11,    /* out of memory, or no space for the region */
    RATEMAP_ERR_DESTROYED = -12, /* the region was destroyed; open it again */
    RATEMAP_ERR_SYSTEM = -13,    /* any other operating system error */
    RATEMAP_ERR_REMOVED = -14,   /* the policy has been removed from the region */
    RATEMAP_ERR_BUSY = -15,      /* timed out waiting for another process's change */
    RATEMAP_ERR_SPLIT = -16,     /* split brain: see ratemap_health */

    RATEMAP_ERR_UNREACHABLE = -17, /* Redis, or the host's syncer, did not confirm a reset */
    RATEMAP_ERR_UNSUPPORTED = -18, /* the library was built without Redis, TLS or JSON */
    RATEMAP_ERR_TICKET = -19,      /* the ticket is invalid, decided or cancelled */
    RATEMAP_ERR_FULL = -20,        /* no room: raise `max_records` or `max_dynamic_policies` */

    RATEMAP_ERR_BODY_SIZE = -21, /* a key is in a body of more than RATEMAP_BODY_MAX bytes */
    RATEMAP_ERR_BODY_TYPE = -22, /* a key is in a body of another type or encoding */

    RATEMAP_ERR_RANGE = -23,  /* a counter's value would not fit in an int32_t */
    RATEMAP_ERR_COUNTER = -24 /* a check on a table of counters, or a count on another policy */
};

/* `message` is one printable line that names the cause. */
typedef struct {
    int code;
    char message[512];
} ratemap_error;

/* A static description of a result code. Never NULL. */
RATEMAP_API const char *ratemap_strerror(int code);

/* The running library's version, such as "1.2.3". */
RATEMAP_API const char *ratemap_version(void);

/* ---- Opening ---- */

/* Reads a policy file and attaches to its region, creating the region if it is missing. Concurrent
 * callers all get the same region. A file that is not a region is never overwritten. A new region
 * starts from the file that `snapshot` names, if that exists; see ratemap_save.
 *
 * Policies are added and changed to match the file, as by ratemap_apply, but none is removed. With
 * `reconfigure = apply`, in the file or in the region, a region that exists is not changed, and a
 * file that differs gets a warning. On failure, returns NULL and fills `error`, which may be NULL.
 *
 * Every call that takes a policy file also takes a URL such as "ratemap://NAME?keys=1M". It names a
 * region, and its query holds settings of [ratemap]. It adds no policy, and never removes one. */
RATEMAP_API ratemap *ratemap_open(const char *policy_file, ratemap_error *error);

/* The same for policy text in memory, where `region` defaults to `private`. */
RATEMAP_API ratemap *ratemap_open_text(const char *policy_text, ratemap_error *error);

/* Give at most one of these flags. */
enum {
    RATEMAP_OPEN_ATTACH_ONLY = 1,   /* change no policy; a missing region is an error */
    RATEMAP_OPEN_PRIVATE = 2,       /* use a new private region, ignoring `region` and `scope` */
    RATEMAP_OPEN_VALIDATE_ONLY = 4, /* open no region: checks give RATEMAP_ERR_NO_REGION */
    RATEMAP_OPEN_KEEP_LIVE = 8,     /* change no policy, but create a missing region */

    /* For a server's workers. This is like giving no flag, but if the file is invalid or cannot be
     * applied, it attaches to the live region that the file names. The call then returns the map
     * and also fills `error`. */
    RATEMAP_OPEN_OR_ATTACH = 16
};

typedef struct {
    size_t size;             /* sizeof(ratemap_options) */
    const char *policy_file; /* set this, */
    const char *policy_text; /* or this */
    uint64_t flags;
} ratemap_options;

RATEMAP_API ratemap *ratemap_open_with(const ratemap_options *options, ratemap_error *error);

/* The likely mistakes in the text that the map was opened with, each as one printable line of the
 * form "FILE:LINE: warning: ...". NULL past the last. They are valid until ratemap_close. */
RATEMAP_API const char *ratemap_warning_at(const ratemap *map, size_t index);

/* The same for the changes that opening the map made to a region that already existed, such as
 * "FILE: changed NAME: ...". */
RATEMAP_API const char *ratemap_change_at(const ratemap *map, size_t index);

/* Stops the map's syncer, cancels its tickets and detaches from the region. A named region keeps
 * its state. `map` may be NULL. */
RATEMAP_API void ratemap_close(ratemap *map);

/* Removes the region that a policy file names. Its users then get RATEMAP_ERR_DESTROYED. The file's
 * policies need not match the region's. A file that is not a region is not removed. */
RATEMAP_API int ratemap_destroy(const char *policy_file, ratemap_error *error);

/* Returns NULL if the region has no such policy. Look a policy up once and keep the handle. */
RATEMAP_API ratemap_policy *ratemap_find(ratemap *map, const char *name);

/* The region's current time: the wall-clock time of its creation, advanced by a monotonic clock.
 * Returns RATEMAP_ERR_ARGUMENT for a NULL map. */
RATEMAP_API int64_t ratemap_now(const ratemap *map);

/* The current clock source: "cpu" for the CPU's counter, which makes a check faster, or "system"
 * for the kernel's clock. Never NULL. */
RATEMAP_API const char *ratemap_clock_name(const ratemap *map);

/* ---- Changing policies ---- */

/* Adds, changes and removes policies so that the region matches a policy file, while checks
 * continue. Each key's usage and the counters are preserved. When the call returns, all keys have
 * been migrated and unused memory has been freed.
 *
 * The file may omit `region`, but must not name a different region from the map's. If `map` is
 * NULL, the region that the file names is used, and is created if it is missing.
 *
 * Returns RATEMAP_OK or an error. An invalid file (RATEMAP_ERR_CONFIG, _MISMATCH) or a lack of
 * space (_MEMORY) changes nothing. Concurrent callers run one at a time, and time out after ten
 * seconds (_BUSY). If a caller dies, the region keeps working, and the next caller completes the
 * change. */
RATEMAP_API int ratemap_apply(ratemap *map, const char *policy_file, ratemap_error *error);
RATEMAP_API int ratemap_apply_text(ratemap *map, const char *policy_text, ratemap_error *error);

/* Fields may be added at the end. The strings are printable, and are valid until the callback
 * returns. */
typedef struct {
    const char *action;     /* "added", "changed" or "removed" */
    const char *policy;     /* NULL unless a policy has changed */
    const char *summary;    /* its settings, before and after a change */
    const char *usage;      /* how usage is migrated; "" if no key is migrated */
    const char *route;      /* NULL unless a route has changed */
    const char *descriptor; /* NULL unless a [descriptor] section has changed */
    const char *subject;    /* a policy's name, "route NAME", "descriptor NAME" or "settings" */
} ratemap_change;

enum { RATEMAP_APPLY_DRY_RUN = 1 }; /* report and check for space, but change nothing */

typedef struct {
    size_t size;             /* sizeof(ratemap_apply_options) */
    const char *policy_file; /* set this, */
    const char *policy_text; /* or this */
    uint64_t flags;

    /* Optional: called for each change, after all have been made. */
    void (*report)(const ratemap_change *change, void *context);
    void *context;

    /* Optional: called for each warning about the file, as ratemap_warning_at gives them, before
     * anything is changed. */
    void (*warn)(const char *warning, void *context);

    /* Optional: called before anything is changed, for each policy that would be removed while it
     * has live keys. No lock is held. If it returns false, nothing changes and the call returns
     * RATEMAP_DENIED. A dry run does not call it. */
    bool (*confirm_removal)(const char *policy, uint64_t live_keys, void *context);
} ratemap_apply_options;

RATEMAP_API int ratemap_apply_with(ratemap *map, const ratemap_apply_options *options,
                                   ratemap_error *error);

/* Whether the live policies, routes or settings differ from the text that the map was opened with.
 * `mode`, `owner`, `group` and `snapshot` are not compared. */
RATEMAP_API bool ratemap_differs(ratemap *map);

/* ---- Checking ---- */

typedef enum {
    RATEMAP_REASON_OK = 0,
    RATEMAP_REASON_LIMIT = 1,       /* the key has too little remaining */
    RATEMAP_REASON_TOO_COSTLY = 2,  /* the cost is more than the limit allows */
    RATEMAP_REASON_TABLE_FULL = 3,  /* no slot for the key: `when_full` decided */
    RATEMAP_REASON_DRY_RUN = 4,     /* admitted without a charge, due to `dry_run` */
    RATEMAP_REASON_UNREACHABLE = 5, /* Redis is unreachable: `on_unreachable` decided */
    RATEMAP_REASON_BANNED = 6,      /* the key, or the client's address, is banned */
    RATEMAP_REASON_OVERLOADED = 7   /* fair share: the total, or the key's share, is in use */
} ratemap_reason;

/* "ok", "limit", "too-costly", "table-full", "dry-run", "unreachable", "banned" or "overloaded".
 * Never NULL. */
RATEMAP_API const char *ratemap_reason_name(ratemap_reason reason);

/* A plain value, which may be copied or sent to another process that uses the region. All zeros
 * means no permit. */
typedef struct {
    uint64_t opaque[2];
} ratemap_permit;

/* Identifies a request that is waiting for Redis or for a permit. It is valid only in the process
 * that made the request. */
typedef struct {
    uint64_t opaque;
} ratemap_ticket;

/* A decision, and the key's state after it. After an error, all fields except `status` and `policy`
 * are zero. A time that is too large for its field is INT64_MAX. */
typedef struct {
    int status; /* what the call returned */
    bool allowed;
    ratemap_reason reason;
    ratemap_policy *policy; /* the policy that decided */
    double limit;           /* the key's own limit, or a fair share's total; may be infinite */
    double remaining;       /* never below 0; above `limit` only with credit */
    int64_t retry_after_ns; /* 0 if allowed; RATEMAP_NEVER if too costly, or banned for good */
    int64_t reset_after_ns; /* until the key's usage is back to zero */
    int64_t delay_ns;       /* leaky bucket: wait this long before doing the work */
    int64_t more_after_ns;  /* until `remaining` reaches its next whole number, or `limit` */
    int64_t window_ns;      /* the policy's window or `hold`, or a bucket's time to fill */
    double debt;            /* the key's usage above `limit` */
    ratemap_permit permit;  /* in-flight limits: release this when the work is done */
    ratemap_ticket ticket;  /* with RATEMAP_PENDING */
    uint64_t reserved[2];   /* the size of this struct never changes */
} ratemap_decision;

/* Admits and charges the request (RATEMAP_OK), or denies it and charges nothing (RATEMAP_DENIED).
 * `out` may be NULL, which is fastest.
 *
 * Errors: RATEMAP_ERR_ARGUMENT, _KEY, _COST, _NO_REGION, _REMOVED and _DESTROYED. If changed
 * policies cannot be loaded, also _VERSION, _DAMAGED or _MEMORY. */
RATEMAP_API int ratemap_check(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                              ratemap_decision *out);

/* Reports whether a check would be admitted, and the current `remaining`. Charges nothing. */
RATEMAP_API int ratemap_peek(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                             ratemap_decision *out);

/* Refunds up to `cost` of the key's newest charges that still count. Returns RATEMAP_OK, even if
 * there were none, or an error as ratemap_check does. */
RATEMAP_API int ratemap_refund(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                               ratemap_decision *out);

/* Charges a cost that has already been incurred, even if that leaves the key in debt. Returns
 * RATEMAP_OK, or RATEMAP_DENIED if the key has no slot and `when_full` is deny. */
RATEMAP_API int ratemap_charge(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                               ratemap_decision *out);

/* The same four calls with an explicit time. A time earlier than the latest one given to the policy
 * is treated as that latest time. A private region accepts any time from 0 on. A named region
 * rejects a time more than a second ahead of ratemap_now (RATEMAP_ERR_TIME). A cluster policy
 * ignores the given time and uses Redis's clock. */
RATEMAP_API int ratemap_check_at(ratemap_policy *policy, const void *key, size_t key_len,
                                 double cost, int64_t now_ns, ratemap_decision *out);
RATEMAP_API int ratemap_peek_at(ratemap_policy *policy, const void *key, size_t key_len,
                                double cost, int64_t now_ns, ratemap_decision *out);
RATEMAP_API int ratemap_refund_at(ratemap_policy *policy, const void *key, size_t key_len,
                                  double cost, int64_t now_ns, ratemap_decision *out);
RATEMAP_API int ratemap_charge_at(ratemap_policy *policy, const void *key, size_t key_len,
                                  double cost, int64_t now_ns, ratemap_decision *out);

/* Clears a key's usage and ends its ban. Returns RATEMAP_OK, even for an unknown key, or an error.
 * For a cluster policy the error may be RATEMAP_ERR_UNREACHABLE. */
RATEMAP_API int ratemap_reset(ratemap_policy *policy, const void *key, size_t key_len);

/* Release a permit, or extend it to `hold` from now. Both return RATEMAP_OK if the permit was still
 * held. If it has expired, was released or is not a permit, they change nothing and return
 * RATEMAP_DENIED. In a private region that is used only with explicit times, "now" is the latest of
 * those times. */
RATEMAP_API int ratemap_release(ratemap_policy *policy, ratemap_permit permit);
RATEMAP_API int ratemap_renew(ratemap_policy *policy, ratemap_permit permit);

/* ---- Multiple limits ---- */

#define RATEMAP_REQUESTS_MAX 256

enum {
    RATEMAP_AT = 1,     /* use now_ns, as ratemap_check_at does */
    RATEMAP_NOWAIT = 2, /* never wait for Redis or a permit: see ratemap_poll */

    /* Decide, count and ban as a check does, but charge nothing and take no permit. The caller
     * charges the key later, when it knows the cost. */
    RATEMAP_CHARGE_LATER = 512,

    /* The permit belongs to this process, and is freed within a second of its end. It becomes an
     * ordinary permit if the process forks or closes the map, or if another process renews it.
     * RATEMAP_AT turns this off.
     *
     * A process's first such check takes a file lock. While the region has such permits, up to five
     * denials or peeks a second, in any process, make system calls to test the owners' locks. */
    RATEMAP_OWNED = 4096
};

/* A flag that gives the request 1 to RATEMAP_WEIGHT_MAX times the usual share of a fair-share
 * policy. An override's weight replaces it. Other policies ignore it. */
#define RATEMAP_WEIGHT(weight) ((uint32_t)(weight) << 21)
#define RATEMAP_WEIGHT_MAX     1000

typedef struct {
    ratemap_policy *policy;
    const void *key;
    size_t key_len;
    double cost;
    uint32_t flags;
    int64_t now_ns;
    uint64_t reserved[2]; /* zero, or as a match has set it; this struct's size never changes */
} ratemap_request;

/* ratemap_refund, or ratemap_refund_at with RATEMAP_AT, which also sets `refunded` to the amount
 * that the key got back. It is less than the cost if fewer charges still counted, and 0 after an
 * error. `refunded` and `out` may be NULL. RATEMAP_NOWAIT gives RATEMAP_ERR_ARGUMENT. */
RATEMAP_API int ratemap_refund_with(const ratemap_request *request, double *refunded,
                                    ratemap_decision *out);

/* Makes `count` independent checks in order, and prefetches their memory. If the table is larger
 * than the CPU's caches, a batch of a few dozen is much faster than separate calls.
 *
 * `out` gets `count` decisions, each with its own status, and may be NULL. An error in one request
 * does not stop the others. Returns the first that applies of: the first error, RATEMAP_PENDING if
 * any request is pending, RATEMAP_DENIED if any was denied, and RATEMAP_OK. */
RATEMAP_API int ratemap_check_batch(const ratemap_request *requests, size_t count,
                                    ratemap_decision *out);

/* Checks 1 to RATEMAP_REQUESTS_MAX requests, all or nothing: it admits and charges all of them, or
 * charges none. A policy and key that appear twice are one request with the sum of the costs.
 *
 * `out` gets the denial with the longest wait. If there is no denial, it gets the decision with the
 * least remaining, and the longest delay of all. The first request wins a tie. `each` gets `count`
 * decisions with their permits. After a denial, the requests that would have been admitted say so,
 * as with ratemap_peek. Either may be NULL.
 *
 * The call is not atomic. A charge that is about to be rolled back may deny a concurrent request,
 * and a caller that is killed may leave some requests charged. Too much is admitted only if a
 * reset, refund, eviction or change of algorithm removes such a charge first, because the rollback
 * may then remove a later charge instead. */
RATEMAP_API int ratemap_check_all(const ratemap_request *requests, size_t count,
                                  ratemap_decision *out, ratemap_decision *each);

/* ---- Dynamic policies and counters ---- */

/* Returns the policy for a definition, and adds it to the region if it is new. Adding one takes the
 * lock of ratemap_apply, which keeps such policies. A definition is one of:
 *
 *   - "LIMIT" or "ALGORITHM:LIMIT", as in a policy file: "10 per minute", "sliding-log:100/h".
 *     The algorithm cannot be fair-share. `burst`, `queue`, `align` and `hold` may follow, as in
 *     "10/s:burst=50". The policy's name is the normal form: "10/m".
 *   - "counter:NAME", for a table of counters. Use it with ratemap_count, not with checks.
 *
 * A policy without keys or records may be removed to make room for another. The next call on one of
 * its keys then adds it again.
 *
 * On failure, returns NULL and fills `error`, which may be NULL: RATEMAP_ERR_ARGUMENT for an
 * invalid definition, _FULL, or an error as from ratemap_apply. */
RATEMAP_API ratemap_policy *ratemap_define(ratemap *map, const char *definition,
                                           ratemap_error *error);

/* Resets every key of a dynamic policy, one at a time. Returns how many were live, or an error. */
RATEMAP_API int ratemap_policy_reset(ratemap_policy *policy);

typedef enum {
    RATEMAP_COUNTER_GET = 0,
    RATEMAP_COUNTER_ADD = 1, /* adds `amount`; a new key starts from 0, and gets `ttl_ns` */
    RATEMAP_COUNTER_SET = 2, /* stores `amount` and `ttl_ns` */
    RATEMAP_COUNTER_DELETE = 3
} ratemap_counter_action;

enum {
    RATEMAP_COUNTER_IF_PRESENT = 1, /* only if the key exists */
    RATEMAP_COUNTER_IF_ABSENT = 2,  /* only if it does not */
    RATEMAP_COUNTER_RENEW = 4,      /* adding gives `ttl_ns` to an existing key too */
    RATEMAP_COUNTER_BOUNDED = 8     /* only if the new value is from 0 to `max` */
};

typedef struct {
    size_t size; /* sizeof(ratemap_counter) */
    ratemap_counter_action action;
    uint32_t flags;
    int64_t amount;
    int64_t ttl_ns; /* RATEMAP_NEVER, or more than five years, means that the key never expires */
    int64_t max;

    int64_t value;   /* output: after the call; 0 if the key does not exist */
    int64_t left_ns; /* output: until the key expires; RATEMAP_NEVER, or 0 if it does not exist */
} ratemap_counter;

/* Reads or changes a key's counter with one CAS. A key expires to the millisecond, or at the next
 * whole second once its value has passed 2 million. A full table evicts the lowest value, but a key
 * that was set without RATEMAP_COUNTER_IF_ABSENT goes last.
 *
 * Returns RATEMAP_OK, or RATEMAP_DENIED if a flag's condition is false or there is no key to get or
 * delete. Errors are RATEMAP_ERR_RANGE, _COUNTER and those of ratemap_check. Only RATEMAP_OK
 * changes anything. */
RATEMAP_API int ratemap_count(ratemap_policy *policy, const void *key, size_t key_len,
                              ratemap_counter *counter);

/* ---- Clusters ---- */

/* With RATEMAP_NOWAIT, a request that would wait for Redis or a permit returns RATEMAP_PENDING
 * instead. Its decision has a `ticket`, and `retry_after_ns` suggests when to poll it.
 * ratemap_check_all gives one ticket for all its requests if any of them has the flag. The keys are
 * copied. For a policy that may wait, the flag requires `out` (RATEMAP_ERR_ARGUMENT).
 *
 * Polling never waits. It returns RATEMAP_PENDING again, or the result of the original call, with
 * `out` and `each` filled in the same way. The result comes within `timeout` or `max_wait`, and
 * ends the ticket. The request is charged once. The answer from Redis is kept for ten seconds. */
RATEMAP_API int ratemap_poll(ratemap_ticket ticket, ratemap_decision *out, ratemap_decision *each);

/* Ends a ticket, and refunds any charge that it made. Returns RATEMAP_OK or _ERR_TICKET. */
RATEMAP_API int ratemap_cancel(ratemap_ticket ticket);

enum { RATEMAP_SYNC_NOWAIT = 1 }; /* do not wait for the first connection */

typedef struct {
    size_t size; /* sizeof(ratemap_sync_options) */

    /* Optional: called with one printable line when this syncer becomes or stops being the leader,
     * and when Redis becomes unreachable or reachable. It runs on the syncer's thread. */
    void (*report)(const char *message, void *context);
    void *context;
    uint64_t flags;
} ratemap_sync_options;

/* Starts the syncer: a thread that makes the region's calls to Redis, or stands by while another
 * syncer does. The thread blocks all signals, is idle while there is no cluster policy, and follows
 * policy changes. fork does not copy it, so start it in the workers. `options` may be NULL.
 *
 * Waits up to a second for the first connection. Returns RATEMAP_OK whether or not it connected,
 * and also if the map already has a syncer. Otherwise returns an error, such as
 * RATEMAP_ERR_UNSUPPORTED. */
RATEMAP_API int ratemap_sync_start(ratemap *map, const ratemap_sync_options *options,
                                   ratemap_error *error);

/* Whether the region has a cluster policy and this process has not started a syncer for the map. It
 * is faster than a check, so a program can call it before each check to avoid an idle thread. */
RATEMAP_API bool ratemap_sync_is_wanted(ratemap *map);

/* Returns the unused leases to Redis, hands over to any standby syncer, and ends the thread. It
 * waits for the thread, so `report` must not call it. */
RATEMAP_API void ratemap_sync_stop(ratemap *map);

/* ---- Overrides, credits and bans ---- */

typedef enum {
    RATEMAP_RECORD_OVERRIDE = 1, /* replaces a policy's limit, or sets a weight, for one key */
    RATEMAP_RECORD_CREDIT = 2,   /* a one-off amount, spent after the key's regular allowance */
    RATEMAP_RECORD_BAN = 3,      /* denies a key in one policy, or a network's HTTP requests */
    RATEMAP_RECORD_ALLOW = 4     /* exempts a network's HTTP requests from limits and bans */
} ratemap_record_type;

enum {
    RATEMAP_RECORD_UNLIMITED = 1, /* an override that admits everything, and charges nothing */
    /* Every host gets the record through Redis. A cluster policy's records always have it. */
    RATEMAP_RECORD_CLUSTER = 2,
    RATEMAP_RECORD_AUTOMATIC = 4, /* output only: a policy's `ban` setting started this ban */
    RATEMAP_RECORD_DIGEST = 8     /* output only: `key` is a digest, as in ratemap_denial */
};

/* Arbitrary bytes, which need not be NUL-terminated. */
typedef struct {
    const char *start;
    size_t length;
} ratemap_text;

/* A record: what is set for one key or network. Leave the fields of other types zero. */
typedef struct {
    size_t size; /* sizeof(ratemap_record) */
    ratemap_record_type type;
    uint32_t flags;
    /* Without a policy, `key` is an IP address or a CIDR range as text. An IPv6 address stands for
     * the network that ratemap_address_key gives. */
    ratemap_policy *policy;
    ratemap_text key;
    /* How long it lasts; in a listing, the time left. 0 means until it is cleared, but a credit
     * then ends with the current window if the policy's windows are fixed, or else after a day. */
    int64_t duration_ns;
    const char *limit;  /* an override's, as in a policy file: "50000/month" */
    double burst;       /* an override's; 0 gives the default for `limit` */
    double amount;      /* a credit's; in a listing, what is left of it */
    const char *reason; /* optional, for a ban or an allowed network; a listing has "" for none */
    uint64_t step;      /* output only: an automatic ban's step, from 1 */
    uint64_t weight;    /* an override's in a fair-share policy, which takes no `limit` */
} ratemap_record;

/* Adds a record, or replaces the one of the same type, policy and key. A credit is added to any
 * that is left. The key's usage is preserved. The region's first record allocates the record table,
 * after which release 1.0 cannot use the region.
 *
 * Returns RATEMAP_OK or an error, which changes nothing: RATEMAP_ERR_ARGUMENT for an invalid value,
 * _KEY, _FULL, or as from ratemap_apply, whose lock it takes. A cluster record's key has at most
 * 128 bytes. The syncer sends it to the other hosts after the call has returned. */
RATEMAP_API int ratemap_record_set(ratemap *map, const ratemap_record *record,
                                   ratemap_error *error);

/* Sets a record like `model` for each line of a file, or none if any line is invalid
 * (RATEMAP_ERR_CONFIG) or they do not all fit. A line is "KEY LIMIT" or "KEY unlimited" for an
 * override, with a weight for LIMIT in a fair-share policy, and otherwise just the key or network.
 * An IPv6 address stands for its key. Returns the number of lines that were set, or an error. */
RATEMAP_API int ratemap_record_import(ratemap *map, const ratemap_record *model, const char *path,
                                      ratemap_error *error);

/* Removes the record with this `type`, `policy` and `key`, which may be a digest. Returns how many
 * records it removed, or an error.
 *
 * A ban without a policy is removed from the networks and from every policy. Removing a key's
 * automatic ban also resets its usage, and removes the ban of the address that caused it. */
RATEMAP_API int ratemap_record_clear(ratemap *map, const ratemap_record *record,
                                     ratemap_error *error);

/* Selects records or denials. A field that is zero selects everything. A key that is empty, but
 * whose `start` is not NULL, gives RATEMAP_ERR_KEY. */
typedef struct {
    size_t size; /* sizeof(ratemap_query) */
    ratemap_policy *policy;
    ratemap_text key; /* or its digest; an address also selects the networks that contain it */
    uint64_t type;    /* for records: a ratemap_record_type */
    int64_t since_ns; /* for denials: only those whose last time is not earlier */
} ratemap_query;

/* Calls `report` for each record that is in force, in no particular order. The record is valid
 * until it returns. `query` may be NULL. Takes no lock. Returns their number, or an error. */
RATEMAP_API int ratemap_record_list(ratemap *map, const ratemap_query *query,
                                    void (*report)(const ratemap_record *record, void *context),
                                    void *context);

/* Parses a duration as a policy file does, such as "90s" or "7d", from 1 ms to 366 days. Returns
 * false for anything else, and fills `error`, which may be NULL. */
RATEMAP_API bool ratemap_parse_duration(ratemap_text text, int64_t *duration_ns,
                                        ratemap_error *error);

/* ---- Finding out why ---- */

/* One key under one policy. The times left are RATEMAP_NEVER if there is no end. */
typedef struct {
    size_t size; /* set to sizeof(ratemap_key_info) before the call */
    /* As from ratemap_peek at a cost of 1, but `limit` and `remaining` ignore a ban. */
    ratemap_decision decision;
    double used;              /* of the regular allowance, including any debt */
    int64_t next_reset_ns;    /* the time at which `used` is back to zero; 0 if it is zero now */
    char override[64];        /* such as "50000/month", "unlimited" or "weight 4"; or "" */
    int64_t override_left_ns; /* 0 if there is no override */
    double credit;            /* what is left */
    int64_t credit_left_ns;   /* 0 if there is no credit */
    int64_t ban_left_ns;      /* 0 if the key is not banned */
    char ban_reason[128];     /* arbitrary bytes; or "" */
    char shown_as[32];        /* the key's digest if the key is a credential; or "" */
} ratemap_key_info;

/* Charges nothing and starts no ban. Returns RATEMAP_OK, or an error as ratemap_peek does. */
RATEMAP_API int ratemap_key_describe(ratemap_policy *policy, const void *key, size_t key_len,
                                     ratemap_key_info *info);

/* Denials of one key for one reason, less than five minutes apart. Fields may be added at the end.
 */
typedef struct {
    const char *policy; /* NULL if the client's address was banned */
    /* A credential or a long key is given as a digest, such as "digest:5f1c09a7be2d43". That is the
     * same only within one region and its snapshots. */
    ratemap_text key;
    bool is_digest;
    ratemap_reason reason; /* RATEMAP_REASON_DRY_RUN if the request was admitted after all */
    int64_t first_ns;
    int64_t last_ns; /* rounded down to the second, but never before `first_ns` */
    uint64_t count;  /* estimated during a flood */
} ratemap_denial;

/* Whether the text has the form of a digest, so that a query treats it as one. */
RATEMAP_API bool ratemap_is_digest(ratemap_text key);

/* Calls `report` for each entry of the denial log, in order of `last_ns`. The entry is valid until
 * it returns. `query` may be NULL. Returns their number, or an error. A policy with
 * `record_keys = false` has no entries. */
RATEMAP_API int ratemap_denial_list(ratemap *map, const ratemap_query *query,
                                    void (*report)(const ratemap_denial *denial, void *context),
                                    void *context);

/* ---- Snapshots ---- */

/* Writes every key's usage, the records and the denial log to `path`, or to the policy file's
 * `snapshot` if that is NULL. Each key is consistent, and checks continue. It replaces the file
 * atomically, but never one that is damaged or is not a snapshot (RATEMAP_ERR_DAMAGED). Takes the
 * lock of ratemap_apply. Returns RATEMAP_OK or an error. */
RATEMAP_API int ratemap_save(ratemap *map, const char *path, ratemap_error *error);

/* The policy file's `snapshot`, or NULL. */
RATEMAP_API const char *ratemap_snapshot_path(const ratemap *map);

/* ---- Monitoring ---- */

/* Histogram bucket i counts the samples of up to 32 << i nanoseconds that are not in an earlier
 * bucket. The last bucket has no upper bound. */
#define RATEMAP_LATENCY_BUCKETS  24
#define RATEMAP_LATENCY_FIRST_NS 32

/* Totals for all the region's users, since the policy was added. */
typedef struct {
    size_t size; /* set to sizeof(ratemap_stats) before the call */
    uint64_t allowed;
    uint64_t denied;
    uint64_t delayed;    /* the part of `allowed` that had to wait */
    uint64_t would_deny; /* the part of `allowed` that only `dry_run` admitted */
    uint64_t ran_dry;    /* charges that took a key's `remaining` below 1 */
    uint64_t evicted;    /* live keys that lost their slot */
    uint64_t table_full; /* keys with no slot, which `when_full` decided */
    uint64_t live_keys;
    uint64_t capacity; /* the policy's `keys`; fixed for a fair share in flight */
    uint64_t latency_sum_ns;
    uint64_t latency[RATEMAP_LATENCY_BUCKETS]; /* samples of about one check in 256 */
    bool is_split;                             /* split brain: the figures omit newer processes */

    /* Cluster policies only. */
    uint64_t fallback; /* checks that `on_unreachable` decided */
    uint64_t waited;   /* checks that had to ask the syncer */
    uint64_t leases;   /* batches of tokens that Redis has granted */
    double leased;     /* the tokens in them */
    double returned;   /* the part of `leased` that was returned unused */
    double overdrawn;  /* tokens that were admitted on credit */

    uint64_t bans_started; /* by the policy's `ban` setting, on this host */

    /* Fair-share and concurrency policies only. */
    double in_use;      /* the permits that are held, or a fair share's recent rate per period */
    uint64_t waiting;   /* requests that are waiting for a permit now */
    uint64_t reclaimed; /* permits that were freed because their owner had ended */
    uint64_t unowned;   /* permits with RATEMAP_OWNED whose owner could not be recorded */
} ratemap_stats;

/* Reads the policy's whole table to count its live keys. It first frees the permits of owners that
 * have ended. */
RATEMAP_API int ratemap_policy_stats(ratemap_policy *policy, ratemap_stats *stats);

/* Totals for all the region's syncers, since the region was created. */
typedef struct {
    size_t size;       /* set to sizeof(ratemap_sync_stats) before the call */
    bool is_needed;    /* there is a cluster policy */
    bool has_syncer;   /* a syncer is running as the leader */
    bool is_reachable; /* and every Redis server that it needs is answering */
    uint64_t calls;    /* scripts run for keys */
    uint64_t errors;   /* errors from Redis, timeouts and lost connections */
    uint64_t reconnects;
    uint64_t latency_sum_ns;
    uint64_t latency[RATEMAP_LATENCY_BUCKETS]; /* of each call that was answered */
} ratemap_sync_stats;

RATEMAP_API int ratemap_region_sync_stats(ratemap *map, ratemap_sync_stats *stats);

/* How full the record table and the denial log are. */
typedef struct {
    size_t size;      /* set to sizeof(ratemap_record_stats) before the call */
    uint64_t records; /* how much of `max_records` is in use */
    uint64_t max_records;
    uint64_t auto_bans; /* automatic bans that are in force */
    uint64_t max_auto_bans;
    uint64_t evicted_bans; /* automatic bans that ended early for lack of room */
    uint64_t unsynced;     /* cluster records whose last change Redis does not have yet */
    uint64_t denial_log;   /* its capacity; 0 if the region has none */
} ratemap_record_stats;

/* Reads the whole record table. */
RATEMAP_API int ratemap_region_record_stats(ratemap *map, ratemap_record_stats *stats);

#define RATEMAP_DENIED_KEYS_MAX  64
#define RATEMAP_DENIED_KEY_BYTES 112

typedef struct {
    uint64_t denials; /* since it was listed, with dry runs; estimated during a flood */
    int64_t last_ns;  /* the latest denial, to the second */
    size_t key_len;   /* of the whole key */
    unsigned char key[RATEMAP_DENIED_KEY_BYTES]; /* a prefix, or a credential's digest; no NUL */
} ratemap_denied_key;

/* Writes the keys with the most recent denials, most denied first. Returns their number, which is
 * at most `capacity` and is 0 with `record_keys = false`, or an error. */
RATEMAP_API int ratemap_denied_keys(ratemap_policy *policy, ratemap_denied_key *keys,
                                    size_t capacity);

#define RATEMAP_HEAVIEST_KEYS_MAX 16

typedef struct {
    double in_use;  /* its part of the policy's `in_use` */
    size_t key_len; /* at most RATEMAP_DENIED_KEY_BYTES */
    /* A digest stands for a credential, a long key, or a key whose name is no longer stored. */
    unsigned char key[RATEMAP_DENIED_KEY_BYTES];
} ratemap_heaviest_key;

/* Writes the keys that use the most of a fair-share policy now, heaviest first. Returns their
 * number, which is at most `capacity` and is 0 for another algorithm or with `record_keys = false`,
 * or an error. */
RATEMAP_API int ratemap_heaviest_keys(ratemap_policy *policy, ratemap_heaviest_key *keys,
                                      size_t capacity);

/* Returns RATEMAP_OK, or the error that every check on the map would give, or RATEMAP_ERR_SPLIT if
 * the region's file has been removed, moved or replaced. After such a split brain checks still
 * work, but a process that opens the same name gets separate counts. Makes a few system calls, and
 * reads no table. */
RATEMAP_API int ratemap_health(ratemap *map, ratemap_error *error);

/* Fields may be added at the end. The strings are valid until the callback returns. */
typedef struct {
    const char *policy;
    /* "time", "slot", "misplaced-key", "duplicate-key", "record" or "per-key-record" */
    const char *kind;
    const char *summary; /* the same in plain words */
    uint64_t count;
} ratemap_fault;

typedef void ratemap_fault_report(const ratemap_fault *fault, void *context);

/* Checks the whole region for corruption without changing it, while checks continue. Returns
 * RATEMAP_OK, RATEMAP_ERR_DAMAGED, or an error that prevented the scan. `report` may be NULL, and
 * is called once for each kind of fault in each policy, and once for each "per-key-record", whose
 * policy is RATEMAP_CLIENT_BAN for a network. Other corruption is reported only in `error`. */
RATEMAP_API int ratemap_verify(ratemap *map, ratemap_fault_report *report, void *context,
                               ratemap_error *error);

/* ---- Describing ---- */

/* The live policies, in the order of the file that last changed them. NULL past the last. */
RATEMAP_API ratemap_policy *ratemap_policy_at(ratemap *map, size_t index);

/* Valid until ratemap_close. NULL for a NULL policy. */
RATEMAP_API const char *ratemap_policy_name(const ratemap_policy *policy);

typedef struct {
    size_t size;           /* set to sizeof(ratemap_policy_info) before the call */
    const char *algorithm; /* spelled as in the policy file */
    const char *when_full;
    double limit;     /* as in a decision */
    double cost_unit; /* costs are rounded up to a multiple of this */
    uint64_t keys;
    uint64_t bytes;    /* of its table */
    char summary[256]; /* the limit in plain words */
    bool dry_run;
    bool record_keys;

    const char *scope;          /* "host" or "cluster"; the rest is for a cluster policy */
    const char *lease;          /* "auto", "fixed" or "off"; or NULL */
    double lease_size;          /* if fixed */
    double overdraft;           /* for each key */
    const char *on_unreachable; /* or NULL */
    char sharing[256];          /* all that in plain words; or "" */

    double count;      /* the N of `limit` */
    int64_t period_ns; /* its period, or `hold` */
    double burst;      /* 0 where the algorithm takes none */
    double queue;
    const char *align; /* or NULL */

    const char *calendar; /* "day", "week", "month" or "year"; or NULL, and so are the next three */
    char timezone[64];
    int64_t next_reset_ns; /* when the current window ends */
    char next_reset[32];   /* the same as a local date: "2027-01-01T00:00:00+01:00" */
    char ban[128];         /* the steps, such as "10m, 1h, 1d"; or "" */
    const char *ban_scope; /* "key" or "client"; or NULL */

    bool is_in_flight;   /* it limits the permits that are held, and not a rate */
    double reserve;      /* of a fair share */
    int64_t max_wait_ns; /* this and the next are 0 unless requests may wait for a permit */
    uint64_t max_waiters;
} ratemap_policy_info;

RATEMAP_API int ratemap_policy_describe(const ratemap_policy *policy, ratemap_policy_info *info);

/* The path of the region's file. NULL if the region is private or the policy file names none. */
RATEMAP_API const char *ratemap_region_path(const ratemap *map);

/* The memory that the region uses. With RATEMAP_OPEN_VALIDATE_ONLY, what it would use. */
RATEMAP_API uint64_t ratemap_region_bytes(const ratemap *map);

/* The same at its peak, while every policy is migrating to a new table of the same size. */
RATEMAP_API uint64_t ratemap_region_peak_bytes(const ratemap *map);

/* ---- HTTP ---- */

#define RATEMAP_HEADERS_MAX      6
#define RATEMAP_ADDRESS_KEY_SIZE 64

typedef struct {
    const char *name;
    char value[128];
} ratemap_header;

/* Writes the response headers for a decision, as selected by `headers` in [http]. Returns their
 * number: at most `capacity`, and 0 after an error or while pending. An array of
 * RATEMAP_HEADERS_MAX is always enough. */
RATEMAP_API size_t ratemap_headers(const ratemap_decision *decision, ratemap_header *headers,
                                   size_t capacity);

struct sockaddr;

/* Writes the key for a client's address, such as "192.0.2.7" or "2001:db8:1:2::/64", with a NUL
 * after it. Returns its length, or RATEMAP_ERR_ARGUMENT if the address is neither IPv4 nor IPv6. */
RATEMAP_API int ratemap_address_key(const ratemap *map, const struct sockaddr *address,
                                    char key[RATEMAP_ADDRESS_KEY_SIZE]);

/* The same for an address as text, which may have a port or brackets. */
RATEMAP_API int ratemap_address_text_key(const ratemap *map, ratemap_text address,
                                         char key[RATEMAP_ADDRESS_KEY_SIZE]);

/* Finds the next line of the header `name`, which is in lower case, or returns false. `cursor`
 * starts at 0 and is for the callback's own use. The value must stay valid until the library call
 * returns. The callback must not call the library, or wait for a thread that may call it.
 *
 * A "?" in the name stands for either "-" or "_". If such a name finds nothing, the library asks
 * again for the name as the route spells it. */
typedef bool ratemap_next_header(void *context, const char *name, size_t *cursor,
                                 ratemap_text *value);

typedef enum {
    RATEMAP_HEADER_ADD = 0,     /* add the line, and keep any that the application has set */
    RATEMAP_HEADER_REPLACE = 1, /* remove the application's lines of this name, then add it */
    RATEMAP_HEADER_SKIP = 2     /* the application's header is stricter: leave this one out */
} ratemap_header_action;

/* Decides how to combine `count` headers from ratemap_headers with those that the application has
 * set, which `next_header` reads from the response; it may be NULL. Writes one action for each
 * header.
 *
 * The X-RateLimit- headers stay together, and come from whichever side has less remaining.
 * Retry-After is the longer wait. RateLimit and RateLimit-Policy are lists, so both sides' items
 * are kept. */
RATEMAP_API void ratemap_merge_headers(const ratemap_header *headers, size_t count,
                                       ratemap_next_header *next_header, void *context,
                                       ratemap_header_action *actions);

#define RATEMAP_BODY_MAX 65536

/* Flags for ratemap_http_request. */
enum {
    /* The server has joined the lines of a repeated header with commas, as Apache and WSGI servers
     * do. */
    RATEMAP_JOINED_HEADERS = 256,

    /* The caller can read the body. If a route needs it and `body.start` is NULL, the result is
     * RATEMAP_NEEDS_BODY. With neither this flag nor a body, a key in the body is missing. */
    RATEMAP_BODY_ON_DEMAND = 1024,

    /* The caller will call ratemap_settle or ratemap_worker_respond. Without this flag, a route
     * that needs the response counts the request in its `response_fallbacks`. */
    RATEMAP_SEES_RESPONSE = 2048
};

/* An HTTP request as it was received. Do not decode or normalize any part of it. */
typedef struct {
    size_t size; /* sizeof(ratemap_http_request) */
    ratemap_text method;
    ratemap_text target; /* "/a/b?c=d", or "http://host/a/b?c=d" */

    /* The peer's address; or, if `peer` is NULL, that address as text. Empty text and "unix:" mean
     * a Unix socket. Other text that is not an address, such as a host name, is used as the key. */
    const struct sockaddr *peer;
    ratemap_text peer_text;

    /* Optional. See ratemap_next_header. */
    bool (*next_header)(void *context, const char *name, size_t *cursor, ratemap_text *value);
    void *context;

    /* RATEMAP_AT, RATEMAP_NOWAIT, RATEMAP_OWNED and the time are copied to its checks. */
    uint32_t flags;
    int64_t now_ns;

    /* Optional: the prefix at which the application is mounted, such as "/shop", decoded and
     * without a final slash. If a path under it selects no route, or one that matches every path,
     * then the rest of the path selects the route. */
    ratemap_text mount;

    /* Optional: a second path and its mount, if the adapter cannot tell which of two the
     * application will use. The routes of both are charged. The query is that of `target`. */
    ratemap_text other_target;
    ratemap_text other_mount;

    /* Optional: the host of a target such as "http://host/a", if the server has removed it from
     * `target`. If a route asks for the host, it must agree with any Host header. */
    ratemap_text host;

    /* Optional: the whole body without its chunked framing, or at least RATEMAP_BODY_MAX + 1 bytes
     * of it. An empty body has a `start` that is not NULL. */
    ratemap_text body;
} ratemap_http_request;

/* Writes the key that a route would derive from a `value` in a request, and returns its length. No
 * NUL is added. If the value is empty, the key is the client's address: the rightmost hop that is
 * not in `trusted_proxies`. A value gets the prefix "=" if it looks like another client's address,
 * is "all", or starts with "=". Bearer and Basic credentials get their usual spelling, and a
 * value that the server has repeated counts once. `method` and `target` are not read.
 *
 * Errors: RATEMAP_ERR_ARGUMENT, and _KEY if the value is too long. Answer the latter with 400. */
RATEMAP_API int ratemap_http_key(const ratemap *map, const ratemap_http_request *request,
                                 ratemap_text value, char key[RATEMAP_KEY_MAX]);

/* ---- Routes ---- */

#define RATEMAP_ROUTE_POLICIES_MAX 16
#define RATEMAP_CLIENT_BAN         "client-ban"

/* A handle to a named route. It is valid for as long as a ratemap_policy is. */
typedef struct ratemap_route ratemap_route;

/* This struct is large, and only the part in use is written. Keep it on the stack, and do not clear
 * it. With musl, it takes half of a thread's default stack. */
typedef struct {
    ratemap_route *route; /* NULL if none matches */
    size_t count;         /* also 0 for an exempt client or a route with no policy */
    uint64_t reserved[6]; /* the size of this struct never changes */
    ratemap_request requests[RATEMAP_ROUTE_POLICIES_MAX];
    char keys[RATEMAP_ROUTE_POLICIES_MAX * RATEMAP_KEY_MAX]; /* `requests` point into this */
} ratemap_match;

/* Finds the live routes that match, up to the first one without `continue`, and builds their
 * requests. Charges and counts nothing. If servers read the path in different ways, the match has
 * the requests of every reading's routes. `route` is the first of them that applies a limit.
 *
 * If the client's address is banned, `route` is NULL and there is one request, which only
 * ratemap_route_check and _peek can decide. Its key is the client's, and its policy is a
 * placeholder with the name RATEMAP_CLIENT_BAN.
 *
 * Returns RATEMAP_OK, even if no route matches, or RATEMAP_NEEDS_BODY. RATEMAP_ERR_KEY is a client
 * error: a part of the key is too long, invalid or given twice, or the path has too many readings.
 * So are _BODY_SIZE and _BODY_TYPE. Any other error is a failure of the limiter, as with
 * ratemap_check. */
RATEMAP_API int ratemap_route_match(ratemap *map, const ratemap_http_request *request,
                                    ratemap_match *match);

/* Calls ratemap_check_all on a match's requests, and updates the counters of the routes and of
 * ratemap_http_stats, so call it even if no route matched. `each` gets `count` decisions. If there
 * are no requests, `out` is admitted and has no policy, and therefore no headers. A ticket may
 * outlive the match. */
RATEMAP_API int ratemap_route_check(const ratemap_match *match, ratemap_decision *out,
                                    ratemap_decision *each);

/* Reports what ratemap_route_check would decide. It charges, counts and bans nothing, and ignores
 * RATEMAP_NOWAIT. */
RATEMAP_API int ratemap_route_peek(const ratemap_match *match, ratemap_decision *out,
                                   ratemap_decision *each);

/* The route that made one of a match's requests, or a copy of it. NULL for any other request. */
RATEMAP_API ratemap_route *ratemap_request_route(const ratemap_request *request);

typedef struct {
    size_t size;        /* sizeof(ratemap_http_response) */
    int status;         /* the final one; 0 if the client hung up first, which counts as 499 */
    int64_t elapsed_ns; /* the response time, without the decision's `delay_ns` */

    /* Optional: reads the response's headers. Its names never have a "?". */
    ratemap_next_header *next_header;
    void *context;
} ratemap_http_response;

/* Completes the `count` requests of a match that was admitted, once its response is known: it
 * charges those with `charge_on` or a cost from the response, and refunds those with `refund_on`.
 * `each` has their decisions. Call it once. A request with RATEMAP_NOWAIT never waits for Redis,
 * and one with RATEMAP_AT is settled `elapsed_ns` after its time and delay.
 *
 * Returns RATEMAP_OK or the first error, which does not stop the other requests. */
RATEMAP_API int ratemap_settle(const ratemap_request *requests, const ratemap_decision *each,
                               size_t count, const ratemap_http_response *response);

/* Such a request's total cost once it is settled, or RATEMAP_ERR_ARGUMENT. Changes nothing. */
RATEMAP_API double ratemap_final_cost(const ratemap_request *request,
                                      const ratemap_http_response *response);

/* The live routes, in the order in which they are tried. NULL past the last. */
RATEMAP_API ratemap_route *ratemap_route_at(ratemap *map, size_t index);

/* The same for the [descriptor] sections. They are named and described as routes are. */
RATEMAP_API ratemap_route *ratemap_descriptor_section_at(ratemap *map, size_t index);

/* Valid until ratemap_close. NULL for a NULL route. */
RATEMAP_API const char *ratemap_route_name(const ratemap_route *route);

/* What a route needs besides a request's line and headers. */
enum {
    RATEMAP_ROUTE_NEEDS_BODY = 1,   /* for a form: or json: key */
    RATEMAP_ROUTE_NEEDS_STATUS = 2, /* for `charge_on` or `refund_on` */
    RATEMAP_ROUTE_NEEDS_TIME = 4,   /* for `cost = response-time` */
    RATEMAP_ROUTE_NEEDS_HEADER = 8  /* for `cost = response-header:NAME` */
};

typedef struct {
    size_t size;      /* set to sizeof(ratemap_route_info) before the call */
    uint64_t allowed; /* totals since the route was added */
    uint64_t denied;
    bool has_when;          /* it needs a header from a trusted proxy */
    char summary[512];      /* what it matches and applies; may be truncated */
    uint64_t key_fallbacks; /* requests that lacked a part of a key, or a usable client address */

    uint64_t needs;                         /* RATEMAP_ROUTE_NEEDS_ flags */
    char cost_header[RATEMAP_NAME_MAX + 1]; /* its name in lower case, or "" */
    uint64_t response_fallbacks; /* requests whose response was not seen, or had no valid cost */
} ratemap_route_info;

/* Returns RATEMAP_OK or an error, such as RATEMAP_ERR_REMOVED. */
RATEMAP_API int ratemap_route_describe(const ratemap_route *route, ratemap_route_info *info);

/* Totals for all the region's users, since the region was created. */
typedef struct {
    size_t size;              /* set to sizeof(ratemap_http_stats) before the call */
    uint64_t unmatched;       /* requests that were checked by the routes, and matched none */
    uint64_t ambiguous_paths; /* requests whose path had readings with different routes */
    uint64_t key_fallbacks;   /* requests that lacked a part of a key, or a usable client address */
    uint64_t invalid;         /* this and the next two are counted by workers: client errors */
    uint64_t failed_open;     /* the limiter failed, and the request was admitted */
    uint64_t failed_closed;   /* the limiter failed, and the request was refused */
    uint64_t banned;          /* requests that were denied because their address is banned */
    uint64_t unmatched_descriptors; /* Envoy's descriptors that matched no section */
} ratemap_http_stats;

RATEMAP_API int ratemap_region_http_stats(ratemap *map, ratemap_http_stats *stats);

#define RATEMAP_REFUSAL_HEADERS_MAX 4

/* What `body` and `cors` in [http] add to a response that refuses a request. */
typedef struct {
    size_t size; /* set to sizeof(ratemap_refusal) before the call */

    /* RFC 9457 problem details. With `body = text` the type is NULL, and the body is "". */
    const char *content_type;
    char body[512];

    /* The CORS headers, to be sent besides those of ratemap_headers. */
    size_t header_count;
    ratemap_header headers[RATEMAP_REFUSAL_HEADERS_MAX];
} ratemap_refusal;

/* Describes the response with the HTTP `status` to a request that `decision` has denied. After an
 * error, `decision` has that error as its `status`, or is NULL. Only the headers of `request` are
 * read. A NULL `map` gives an empty result. Returns RATEMAP_OK or _ERR_ARGUMENT. */
RATEMAP_API int ratemap_http_refusal(const ratemap *map, const ratemap_http_request *request,
                                     int status, const ratemap_decision *decision,
                                     ratemap_refusal *refusal);

/* ---- Decision helpers ---- */

/* The HTTP status for an error that the client has caused: 400, 413 or 415. Otherwise 0. */
RATEMAP_API int ratemap_client_error_status(int code);

#define RATEMAP_IS_CLIENT_ERROR(code) (ratemap_client_error_status(code) != 0)

/* Parses a cost: a decimal number, 0 or more, with an optional exponent. The locale is ignored.
 * Returns false for anything else, including empty text. */
RATEMAP_API bool ratemap_parse_cost(ratemap_text text, double *cost);

/* The index in `each` of the request that gave `out` its figures in ratemap_check_all. */
RATEMAP_API size_t ratemap_decision_source(const ratemap_decision *out,
                                           const ratemap_decision *each, size_t count);

/* Subtracts elapsed time from `reset_after_ns` and `more_after_ns`, so that headers sent later are
 * still correct. */
RATEMAP_API void ratemap_decision_age(ratemap_decision *decision, int64_t elapsed_ns);

/* Sleeps for `delay_ns`, even if signals arrive, and then ages the decision by that time. */
RATEMAP_API void ratemap_decision_wait(ratemap_decision *decision);

/* Count, release or renew the permits in `count` decisions. A permit that appears twice counts
 * once. The last two return RATEMAP_OK if there is a permit and all were still held, or else
 * RATEMAP_DENIED. */
RATEMAP_API size_t ratemap_permit_count(const ratemap_decision *each, size_t count);
RATEMAP_API int ratemap_release_all(const ratemap_decision *each, size_t count);
RATEMAP_API int ratemap_renew_all(const ratemap_decision *each, size_t count);

/* ---- Log queue ---- */

typedef enum {
    RATEMAP_LOG_ERROR = 0,   /* the limiter has failed */
    RATEMAP_LOG_WARNING = 1, /* the limiter works, but has changed or needs attention */
    RATEMAP_LOG_NOTICE = 2,  /* the limiter has recovered; never queued */
    RATEMAP_LOG_INFO = 3,    /* a client sent an invalid key or cost */
    RATEMAP_LOG_SYNCER = 4   /* a report from the syncer's thread */
} ratemap_log_level;

typedef struct {
    ratemap_log_level level;
    char message[1024]; /* one line, without control characters */
} ratemap_log_line;

/* A queue of log lines, for a program that cannot log from a callback or from the syncer's thread.
 * Workers may share one, and it must outlive them. It holds 64 lines and drops any more. A forked
 * child starts with an empty queue, and with no record of what was logged. */
typedef struct ratemap_log_queue ratemap_log_queue;

/* Creation returns NULL if memory runs out. Closing accepts NULL. */
RATEMAP_API ratemap_log_queue *ratemap_log_queue_create(void);
RATEMAP_API void ratemap_log_queue_close(ratemap_log_queue *log);

/* Queues an error, unless this process has already queued the same text. After 256 different
 * errors it queues a last line that says so, and ignores the rest. */
RATEMAP_API void ratemap_log_queue_add_once(ratemap_log_queue *log, const char *message);

/* Takes the oldest line, or returns false. An empty queue costs one load. */
RATEMAP_API bool ratemap_log_queue_next(ratemap_log_queue *log, ratemap_log_line *line);

/* A descriptor that is readable while lines are queued, or -1 with errno set. Do not read or close
 * it. It is created on first use, and a forked child must ask for its own. */
RATEMAP_API int ratemap_log_queue_fd(ratemap_log_queue *log);

/* ---- Worker life cycle ---- */

/* A worker does what every server adapter needs. It opens a policy file, reattaches after the
 * region is destroyed, starts the syncer, logs each cause of failure once, and checks requests. It
 * also logs the file's warnings, and the changes that opening made. Threads may share a worker, and
 * a forked child may use its parent's.
 *
 * While it is in use, a worker makes two system calls a second to detect a split brain. It logs
 * one, and moves to the new region as soon as there is one.
 *
 * A worker call that takes an `error` either reports a failure or logs it: if `error` is NULL, the
 * failure is logged, and otherwise it is only written there. ratemap_worker_acquire, _find and
 * _describe_error never log, and neither does polling a check whose map has been closed. */
typedef struct ratemap_worker ratemap_worker;

/* A counted reference, which keeps a worker's map open. */
typedef struct {
    ratemap *map;
} ratemap_worker_ref;

enum {
    /* Starting the syncer does not wait for the first connection to Redis. */
    RATEMAP_WORKER_SYNC_NOWAIT = 1,

    /* Close a destroyed map as soon as it has no references, which frees its memory. By default it
     * stays open until the worker is closed, because another thread may be using it. With this
     * flag, use only one thread, or pass a `ref` to every call that takes one. */
    RATEMAP_WORKER_CLOSE_EARLY = 2,

    /* Create a destroyed region again, if this process runs as the region's owner. By default the
     * worker only attaches, once another process has created the region. A URL always creates it.
     */
    RATEMAP_WORKER_RECREATE = 4,

    /* A reload that cannot open any region keeps the old map, unless that was destroyed. */
    RATEMAP_WORKER_KEEP_MAP = 8,

    /* The request that finds the region destroyed is checked again after reattaching. */
    RATEMAP_WORKER_RETRY = 16
};

typedef struct {
    size_t size;             /* sizeof(ratemap_worker_options) */
    const char *policy_file; /* optional; it is copied, and opened on first use */
    ratemap *map;            /* optional: an open map, which the worker takes over on success */
    uint64_t flags;

    /* Both are optional. Lines go to `log`, or to `queue` if there is no `log`. The syncer's
     * reports go to `queue`, or to `log` on the syncer's thread if there is no `queue`. `request`
     * is the `context` of the request that caused the line, or NULL. No lock is held. */
    void (*log)(ratemap_log_level level, const char *message, void *request, void *context);
    ratemap_log_queue *queue;

    /* Optional: called before each attempt to start the syncer, for example to watch the queue's
     * descriptor. Returns NULL, or the reason why the syncer cannot start. */
    const char *(*before_sync)(void *context);
    void *context;
} ratemap_worker_options;

/* Opens nothing. Returns NULL if the options are invalid or memory runs out. A worker without a
 * policy file never reattaches. */
RATEMAP_API ratemap_worker *ratemap_worker_create(const ratemap_worker_options *options);

/* Each call to retain needs one more call to close. The last close stops the syncer, drops the
 * worker's references to its maps, and frees the worker. Closing accepts NULL. */
RATEMAP_API ratemap_worker *ratemap_worker_retain(ratemap_worker *worker);
RATEMAP_API void ratemap_worker_close(ratemap_worker *worker);

/* For a master process, at start-up and on each reload. Opens `policy_file` with
 * RATEMAP_OPEN_OR_ATTACH and closes the old map; NULL only closes it. If the old and the new region
 * are both private, the file is applied instead, which keeps the counts. Starts no syncer, and must
 * not race with other calls on the worker.
 *
 * Returns RATEMAP_OK or an error. After an error the worker may still have a map, and then it
 * enforces the live policies. */
RATEMAP_API int ratemap_worker_reload(ratemap_worker *worker, const char *policy_file,
                                      ratemap_error *error);

/* For a process that has just been forked from the master. Drops a destroyed map, warns if the
 * policy file has become invalid, and prepares the worker. */
RATEMAP_API void ratemap_worker_start(ratemap_worker *worker);

/* Stops the syncer, which returns unused leases, and never starts another. Checks still work. */
RATEMAP_API void ratemap_worker_stop(ratemap_worker *worker);

enum {
    RATEMAP_WORKER_NEEDS_OPEN = 1, /* it is time to try to open a map, or to move to a new region */
    RATEMAP_WORKER_NEEDS_SYNCER = 2, /* a syncer is due, or another thread is still starting it */
    RATEMAP_WORKER_NEEDS_REF = 4 /* `ref` is not the current map: release it and acquire again */
};

/* What needs doing before a check, as RATEMAP_WORKER_NEEDS_ flags. It is 0 in the usual case, and
 * then costs less than a check. `ref` may be NULL. */
RATEMAP_API unsigned ratemap_worker_needs(ratemap_worker *worker, const ratemap_worker_ref *ref);

/* Does those of the `tasks` RATEMAP_WORKER_NEEDS_OPEN and _SYNCER that are due. It may block. After
 * a failure, a task is not due again for a second. The first open uses RATEMAP_OPEN_OR_ATTACH.
 *
 * Returns RATEMAP_OK if the worker has a map, or else the reason why it has none. A syncer that
 * cannot start and a fallback to the live policies are always logged, and are not errors. */
RATEMAP_API int ratemap_worker_prepare(ratemap_worker *worker, unsigned tasks,
                                       ratemap_error *error);

/* A reference to the current map. If there is none, returns NULL and fills `error`, which may be
 * NULL. Opens nothing and logs nothing, but takes a lock. */
RATEMAP_API ratemap_worker_ref *ratemap_worker_acquire(ratemap_worker *worker,
                                                       ratemap_error *error);

/* Add and drop a reference, without a lock. A reference may outlive its worker. Dropping the last
 * one closes the map. Both accept NULL. */
RATEMAP_API ratemap_worker_ref *ratemap_worker_ref_retain(ratemap_worker_ref *ref);
RATEMAP_API void ratemap_worker_ref_release(ratemap_worker_ref *ref);

/* For bindings that call ratemap_check and the like themselves. The first finds a policy by a name
 * of any bytes, and returns RATEMAP_OK or an error: RATEMAP_ERR_REMOVED if there is no such policy.
 * The name may also be a definition, as for ratemap_define. The second describes the error `status`
 * of a call on `policy`, which may be NULL, and returns it. Both make the worker reattach if the
 * region was destroyed.
 *
 * If `ref` is NULL, the first prepares the worker and uses its current map, and the second uses the
 * policy's. Threads may do that only without RATEMAP_WORKER_CLOSE_EARLY. */
RATEMAP_API int ratemap_worker_find(ratemap_worker *worker, const ratemap_worker_ref *ref,
                                    ratemap_text name, ratemap_policy **policy,
                                    ratemap_error *error);
RATEMAP_API int ratemap_worker_describe_error(ratemap_worker *worker, const ratemap_worker_ref *ref,
                                              const ratemap_policy *policy, int status,
                                              ratemap_error *error);

/* ---- Worker requests ---- */

enum {
    RATEMAP_RULE_POLICY = 1, /* these three parts come from the request's `evaluate` */
    RATEMAP_RULE_KEY = 2,
    RATEMAP_RULE_COST = 4,
    RATEMAP_RULE_RAW_KEY = 8, /* use the key as it is, without ratemap_http_key */

    /* `key` is a header's name in lower case, and the key is that of a route's `by header:NAME`.
     * Do not combine it with the other two flags for the key. */
    RATEMAP_RULE_HEADER_KEY = 16,

    /* The key is made from a cookie or the like, so listings show the policy's keys as digests.
     * The library knows that about the headers Authorization and Cookie. */
    RATEMAP_RULE_CREDENTIAL = 32
};

/* One limit from a server's configuration. The library caches the policy in it, so keep it for as
 * long as the configuration. Threads may share it. */
typedef struct {
    ratemap_text policy; /* a fixed one may be a definition; an evaluated "" skips the rule */
    ratemap_text key;    /* a value for ratemap_http_key: empty means the client's address */
    double cost;         /* also used if the evaluated cost is empty */
    uint64_t flags;
    const char *origin; /* optional: "FILE:LINE", for the log */
    void *data;         /* for the caller's own use */
    uint64_t opaque[4]; /* start with zeros; the size of this struct never changes */
} ratemap_worker_rule;

#define RATEMAP_DESCRIPTORS_MAX 64

typedef struct {
    ratemap_text name;
    ratemap_text value;
} ratemap_descriptor_entry;

/* One descriptor of a request to Envoy's rate limit service. The size of this struct never changes.
 */
typedef struct {
    const ratemap_descriptor_entry *entries;
    size_t entry_count;
    double cost; /* 0 charges nothing, but is denied if nothing remains */

    ratemap_route *section; /* output: the first [descriptor] section that matches it, or NULL */
    size_t first;           /* output: its requests are `count` of the check's, from `first` on */
    size_t count;
    uint64_t reserved[2];
} ratemap_descriptor;

/* The entry "remote_address" is the client's address. So it gives the same key as a route's `ip`,
 * and the banned and allowed networks apply to it. */
typedef struct {
    size_t size; /* sizeof(ratemap_descriptor_set) */
    ratemap_text domain;
    ratemap_descriptor *descriptors;
    size_t count; /* at most RATEMAP_DESCRIPTORS_MAX */
} ratemap_descriptor_set;

enum {
    RATEMAP_BEGIN_FAIL_CLOSED = 1, /* if the limiter fails, answer 503 instead of admitting */
    RATEMAP_BEGIN_NO_PREPARE = 2   /* the caller calls ratemap_worker_prepare itself */
};

typedef struct {
    size_t size;                      /* sizeof(ratemap_worker_request) */
    const ratemap_http_request *http; /* set RATEMAP_OWNED, and in an event loop RATEMAP_NOWAIT */
    ratemap_worker_rule *rules;       /* NULL to check by the routes */
    size_t rule_count;                /* at most RATEMAP_REQUESTS_MAX */
    uint32_t flags;
    int denial_status; /* 0 means 429 */

    /* Gives one `part` of a rule: RATEMAP_RULE_POLICY, _KEY or _COST. The text must last until the
     * next call. Returning false counts as a missing policy, and is not logged. */
    bool (*evaluate)(void *context, const ratemap_worker_rule *rule, unsigned part,
                     ratemap_text *value);

    /* Gives memory for the check, aligned for a pointer and a double, or NULL. It is usually called
     * once. If this is NULL, the check comes from malloc, and the caller must free it. */
    void *(*allocate)(void *context, size_t size);
    void *context;

    /* Optional: the map to use. The caller keeps the reference for as long as the check. */
    const ratemap_worker_ref *ref;

    /* Optional: check these by the [descriptor] sections, all or nothing, instead of rules or
     * routes. Only `flags` and `now_ns` of `http` are then used. */
    const ratemap_descriptor_set *descriptors;
} ratemap_worker_request;

typedef enum {
    RATEMAP_OUTCOME_PASSED = 0,
    RATEMAP_OUTCOME_DELAYED = 1,  /* admitted: wait for `wait_ns`, then continue */
    RATEMAP_OUTCOME_REJECTED = 2, /* denied */
    RATEMAP_OUTCOME_PENDING = 3,  /* wait for `wait_ns`, then call ratemap_worker_poll */
    RATEMAP_OUTCOME_EXEMPT = 4,   /* a route matched, but applies no policy to this client */
    RATEMAP_OUTCOME_INVALID = 5,  /* the client sent an invalid key, cost or body */
    RATEMAP_OUTCOME_ERROR = 6     /* the limiter failed */
} ratemap_outcome;

/* The state of one request, for one thread at a time. Only the library creates it, and fields may
 * be added at the end. Do not move or copy it. */
typedef struct {
    ratemap_outcome outcome;
    int status;          /* RATEMAP_OK, _DENIED, _PENDING or an error */
    int http_status;     /* the status to refuse the request with, or 0 */
    bool has_decision;   /* PASSED, DELAYED or REJECTED */
    bool needs_end;      /* while this is false, ending is optional */
    bool has_headers;    /* if this is false, ratemap_worker_headers gives none */
    bool needs_response; /* call ratemap_worker_respond, and ratemap_worker_end after it */
    int64_t wait_ns;
    ratemap_route *route;      /* the one whose limit decided, if there is one; or NULL */
    size_t count;              /* of `requests` and `each` */
    ratemap_request *requests; /* their keys are copies, with a NUL after them */
    ratemap_decision *each;
    ratemap_decision decision; /* this and `each` are valid only with `has_decision` */
    ratemap_worker_ref *ref;   /* the map it used, or NULL; retain it at once to keep it open */
} ratemap_worker_check;

/* Prepares the worker, and checks a request against the routes or against all its rules together.
 * A rule whose policy is missing is logged once, and the other rules still apply. It is an error
 * only if no rule is left, or with RATEMAP_BEGIN_FAIL_CLOSED.
 *
 * Sets `check` to the result, or to NULL if no route or rule applies. A failure of the limiter is a
 * result too, and its cause goes to `error` or to the log. Returns RATEMAP_OK, or else
 * RATEMAP_NEEDS_BODY, RATEMAP_ERR_ARGUMENT or _MEMORY with `check` set to NULL. Those three are
 * never logged, and charge nothing.
 *
 * The calls below need the worker, unless the request had a `ref`: then only polling does, and
 * responding to or ending a check that had `needs_response`. If RATEMAP_WORKER_CLOSE_EARLY or a
 * reload closes a check's map, the check's policies and route become invalid. These calls detect
 * that: it has no more headers, and polling gives an error. */
RATEMAP_API int ratemap_worker_begin(ratemap_worker *worker, const ratemap_worker_request *request,
                                     ratemap_worker_check **check, ratemap_error *error);

/* Updates a pending check, and returns its outcome, which may be pending again. Never waits. */
RATEMAP_API ratemap_outcome ratemap_worker_poll(ratemap_worker_check *check, ratemap_error *error);

/* The most restrictive decision of one of the check's descriptors. NULL if the check has no
 * decision, or no limit applies to the descriptor. Its `entries` are not read. */
RATEMAP_API const ratemap_decision *ratemap_descriptor_decision(const ratemap_worker_check *check,
                                                                const ratemap_descriptor *which);

/* ratemap_headers for a response that is sent `elapsed_ns` after the decision. A denial's times are
 * not shortened, so that a coarse clock cannot make a client retry too early. */
RATEMAP_API size_t ratemap_worker_headers(const ratemap_worker_check *check, int64_t elapsed_ns,
                                          ratemap_header *headers, size_t capacity);

#define RATEMAP_HEADER_VALUES_SIZE 352

typedef struct {
    ratemap_text name; /* static text */
    ratemap_text value;
} ratemap_header_line;

/* The same headers in the same order, for a server that keeps text with its length and so need not
 * copy them. The values are written to `values`, without NULs. Returns the number of lines. */
RATEMAP_API size_t ratemap_worker_header_lines(const ratemap_worker_check *check,
                                               int64_t elapsed_ns,
                                               ratemap_header_line lines[RATEMAP_HEADERS_MAX],
                                               char values[RATEMAP_HEADER_VALUES_SIZE]);

/* ratemap_http_refusal for a check whose `http_status` is not 0. `http` is its request. */
RATEMAP_API int ratemap_worker_refusal(const ratemap_worker_check *check,
                                       const ratemap_http_request *http, ratemap_refusal *refusal);

/* Counts a request that the caller fails with the error `status` without calling
 * ratemap_worker_begin, which counts its own. `flags` are the request's. Failures without a region
 * are added to the next region that the worker attaches to. */
RATEMAP_API void ratemap_worker_count_failure(ratemap_worker *worker, int status, uint32_t flags);

typedef enum {
    RATEMAP_FIELD_STATUS = 0, /* the outcome, such as "PASSED", or "REJECTED_DRY_RUN" */
    RATEMAP_FIELD_ROUTE = 1,
    RATEMAP_FIELD_POLICY = 2,
    RATEMAP_FIELD_KEY = 3, /* the key that decided */
    RATEMAP_FIELD_REASON = 4,
    RATEMAP_FIELD_LIMIT = 5,
    RATEMAP_FIELD_REMAINING = 6,
    RATEMAP_FIELD_RETRY_AFTER = 7, /* whole seconds, as in Retry-After */
    RATEMAP_FIELD_DELAY = 8        /* seconds, with three decimals */
} ratemap_field;

#define RATEMAP_FIELD_COUNT 9
#define RATEMAP_FIELD_SIZE  64

/* The name of a field in lower case, such as "retry_after". NULL past the last. */
RATEMAP_API const char *ratemap_worker_field_name(ratemap_field field);

/* A field as text, for a server's variables and access log. `start` is NULL if it has no value. The
 * text has a NUL after it, and is in `buffer`, in the check or in static memory. */
RATEMAP_API ratemap_text ratemap_worker_field(const ratemap_worker_check *check,
                                              ratemap_field field, char buffer[RATEMAP_FIELD_SIZE]);

/* Settles an admitted request as far as its status and headers allow. Call it before the headers
 * are sent, so that the client's next request finds the result. Only the first call counts. The
 * worker measures the response time itself, up to ratemap_worker_end, and ignores `elapsed_ns`.
 * `check` may be NULL. Returns RATEMAP_OK or _ERR_ARGUMENT. */
RATEMAP_API int ratemap_worker_respond(ratemap_worker_check *check,
                                       const ratemap_http_response *response);

enum {
    RATEMAP_END_REFUND = 1,      /* the work was not done: refund what can safely be refunded */
    RATEMAP_END_KEEP_PERMITS = 2 /* the work continues elsewhere: do not release the permits */
};

/* Ends a request, whether it was answered or the client hung up. Cancels a pending check,
 * releases the permits, and settles what ratemap_worker_respond has not. Calling it again does
 * nothing twice. The check's fields and headers stay readable. `check` may be NULL. Returns
 * RATEMAP_OK or _ERR_ARGUMENT. */
RATEMAP_API int ratemap_worker_end(ratemap_worker_check *check, uint32_t flags);

#ifdef __cplusplus
}
#endif

#endif
