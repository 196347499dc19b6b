/* What the parts of the client share.
 *
 *   client.c     the calls of client.h, and the poll loop
 *   topology.c   which node has which keys, and so the health
 *   node.c       one server: its connection, its calls and its breaker
 *   answer.c     what a reply means for its call
 *   scout.c      asks where the servers are, with sentinel.c or cluster.c
 */
#pragma once

#include <sha1.h>

#include "base/clock.h"
#include "base/integer.h"
#include "cluster/redis/discovery.h"
#include "cluster/redis/topology.h"

#define NOT_DUE UINT64_MAX

struct redis_client {
    struct redis_settings settings;
    struct redis_client_options options; /* its texts are copies */
    struct span script;
    char digest[SHA1_DIGEST_STRING_LENGTH];
    struct tls_context tls;

    uint64_t now_ns;      /* read before and after each poll */
    uint64_t jitter_seed; /* for backoff_ns */
    bool has_news;        /* for the caller, who should not be kept waiting */

    /* When a refused call was last noted, and why. */
    uint64_t refusal_noted_ns, refusal_checksum;

    struct scout scout;
    struct pollfd polled[1 + NODES_MAX]; /* the scout's, and then each node's */
    struct topology topology;
};

/* How long connecting and logging in may take. */
static inline uint64_t connect_timeout_ns(const struct redis_client *client)
{
    return max_u64(NS_PER_SECOND, client->settings.timeout_ns);
}

/* From 25 ms, doubling up to 1 s, less a random part so that hosts do not all return at once. */
static inline uint64_t backoff_ns(struct redis_client *client, unsigned failures)
{
    uint64_t most = min_u64(25 * NS_PER_MS << min_u64(failures, 6), NS_PER_SECOND);

    return most - multiply_high(fibonacci_hash(++client->jitter_seed), most / 2);
}

static inline void end_call(struct redis_client *client, struct redis_call *call,
                            enum redis_ending ending)
{
    client->has_news = true;
    call->end(call, ending);
}
