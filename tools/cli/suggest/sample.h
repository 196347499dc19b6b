/* The requests of the logs, kept so that they can be replayed once the routes are chosen. */
#pragma once

#include "replay/traffic.h"

/* What a status says about a path. */
enum answer {
    ANSWER_SUCCESS,      /* 2xx, or the log has no status */
    ANSWER_REDIRECT,     /* 302 or 303, as after a form */
    ANSWER_UNAUTHORIZED, /* 401 */
    ANSWER_OTHER,
    ANSWER_NO_SUCH_PATH, /* such as 404, which is what a scanner gets */
    ANSWER_COUNT,
};

/* A target without its query is stored once for POST, and once for all other methods. */
enum { TARGET_OTHER, TARGET_POST };

struct target_counts {
    uint64_t answers[ANSWER_COUNT];
};

struct peer_counts {
    uint64_t requests;
    uint64_t forwarded; /* those whose X-Forwarded-For names someone else */
};

struct sampled_request {
    int64_t time_ns, start_ns, end_ns;
    uint32_t peer, forwarded_for, target;
    int status;
};

/* Each client_table holds distinct strings, and the array after it has their counts. */
struct sample {
    struct sampled_request *requests;
    size_t request_count, request_capacity;
    uint64_t skipped;

    struct client_table targets;
    struct target_counts *target_counts;
    size_t target_capacity;
    struct client_table peers; /* addresses, without a port */
    struct peer_counts *peer_counts;
    size_t peer_capacity;
    struct client_table forwarded_for;

    struct coverage coverage;
    uint64_t denied_live;
    ratemap *addresses; /* spells an address, and has no other use */
};

/* Prints an error on failure. Call sample_free in either case. */
bool sample_init(struct sample *sample);
void sample_free(struct sample *sample);

/* The loader's `take_request`. */
void sample_add(void *context, struct log_parser *parser);

/* Adds each request to `traffic`, as a replay of the logs would. Returns how many it skipped. */
uint64_t sample_replay(const struct sample *sample, struct traffic *traffic);

static inline ratemap_text string_at(const struct client_table *strings, size_t index)
{
    return client_key(strings, &strings->all[index]);
}

/* The requests for which the path seems to exist. */
static inline uint64_t served_count(const struct target_counts *counts)
{
    uint64_t served = 0;

    for (int answer = 0; answer < ANSWER_NO_SUCH_PATH; answer++)
        served += counts->answers[answer];
    return served;
}
