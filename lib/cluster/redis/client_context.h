/* The settings, script and current time that every part of the client reads. */
#pragma once

#include <sha1.h>

#include "base/clock.h"
#include "base/integer.h"
#include "cluster/redis/client_types.h"
#include "cluster/redis/tls.h"

#define NOT_DUE UINT64_MAX

struct client_context {
    struct redis_settings settings;
    struct redis_client_options options; /* its texts are copies */
    struct span script;
    char digest[SHA1_DIGEST_STRING_LENGTH];
    struct tls_context tls;

    uint64_t now_ns;      /* read before and after each poll */
    uint64_t jitter_seed; /* for backoff_ns */
    bool has_events;      /* for the caller, who should not be kept waiting */

    /* When a refused call was last noted, and why. */
    uint64_t rejection_logged_ns, logged_rejection;
};

/* How long connecting and logging in may take. */
static inline uint64_t connect_timeout_ns(const struct client_context *context)
{
    return max_u64(NS_PER_SECOND, context->settings.timeout_ns);
}

/* From 25 ms, doubling up to 1 s, less a random part so that hosts do not all return at once. */
static inline uint64_t backoff_ns(struct client_context *context, unsigned failures)
{
    uint64_t most = min_u64(25 * NS_PER_MS << min_u64(failures, 6), NS_PER_SECOND);

    return most - multiply_high(fibonacci_hash(++context->jitter_seed), most / 2);
}

static inline void end_call(struct client_context *context, struct redis_call *call,
                            enum redis_result result)
{
    context->has_events = true;
    call->on_end(call, result);
}
