/* The types that the client shares with its user: calls, health and options. */
#pragma once

#include "config/redis_settings.h"

#define REDIS_KEY_MAX     191
#define REDIS_NUMBERS_MAX 20

enum redis_result {
    REDIS_ANSWERED, /* `numbers` holds the script's result */
    REDIS_REJECTED, /* with an error, or a result that is no list of numbers */
    REDIS_LOST,     /* the script may or may not have run; it is never sent again */
};

/* The caller's, and must last from a successful redis_client_send until `end`. */
struct redis_call {
    char key[REDIS_KEY_MAX + 1]; /* printable, and without braces */
    int64_t numbers[REDIS_NUMBERS_MAX];
    size_t count;

    /* Called at most once, when the server's breaker opens while an answer may still come. */
    void (*on_stall)(struct redis_call *);

    /* Called once. Both may send other calls. */
    void (*on_end)(struct redis_call *, enum redis_result);

    struct {
        struct redis_call *next;
        uint64_t sent_ns;
        unsigned attempts;
        unsigned flags;
    } internal; /* the client's */
};

enum redis_health {
    REDIS_STARTING, /* the first attempt to connect is not over; calls are queued */
    REDIS_DOWN,
    REDIS_PARTLY_UP, /* some of a cluster's keys can be reached */
    REDIS_UP,
};

struct redis_client_options {
    const char *script;
    const char *key_prefix; /* a probe's key is this and then "probe:N" */
    void *context;

    /* One printable line, with no password in it, when the health or the cause of a fault changes.
     */
    void (*log)(void *context, const char *message);

    /* An error from a server, a timeout, or a connection that failed or broke. */
    void (*count_error)(void *context);

    /* A server's breaker has closed on a new connection, other than its first. */
    void (*count_reconnect)(void *context);
};
