/* The types that the client shares with its user: calls, health and options. */
#pragma once

#include "base/atomic.h"
#include "config/redis_settings.h"

#define REDIS_KEY_MAX     191
#define REDIS_NUMBERS_MAX 25
#define REDIS_GROUPS      65

enum redis_result {
    REDIS_ANSWERED, /* `numbers` holds the script's result */
    REDIS_REJECTED, /* an error reply, or a result of another type */
    REDIS_LOST,     /* the script may or may not have run; it is never sent again */
    REDIS_UNSENT,   /* it waited behind too many other calls, and the script did not run */
};

/* The caller owns a call and must keep it from a successful redis_client_send until on_end. */
struct redis_call {
    char key[REDIS_KEY_MAX + 1]; /* printable, and without braces */
    int64_t numbers[REDIS_NUMBERS_MAX];
    size_t count;

    /* Optional: the only argument, instead of the numbers. The result must then be an array of
     * strings, and each goes to `on_string` before the call ends. */
    struct span text;
    void (*on_string)(struct redis_call *, struct span string);

    unsigned group; /* below REDIS_GROUPS; a flood in one group does not hold up the others */

    /* Called at most once, if the server's breaker opens while the reply may still arrive. */
    void (*on_stall)(struct redis_call *);

    /* Called exactly once. Both callbacks may send other calls. */
    void (*on_end)(struct redis_call *, enum redis_result);

    struct {
        struct redis_call *next;
        uint64_t sent_ns;
        unsigned attempts;
        unsigned position; /* its group's calls in flight when it was sent, including itself */
        unsigned flags;
    } internal; /* private to the client */
};

enum redis_health {
    REDIS_STARTING, /* the first connection attempt is in progress; calls are queued */
    REDIS_DOWN,
    REDIS_PARTLY_UP, /* only some of a cluster's slots are reachable */
    REDIS_UP,
};

struct redis_client_options {
    const char *script;
    const char *key_prefix;  /* a probe's key is this prefix followed by "probe:N" */
    shared_word *errors;     /* required; counts error replies, timeouts and failed connections */
    shared_word *reconnects; /* required; counts a server's working connections after its first */

    /* Receives a printable line without passwords when the health or a fault's cause changes. */
    void (*log)(void *context, const char *message);
    void *context;
};
