/* Has the library decide and settle stored requests, under limits that the caller chooses. */
#pragma once

#include "replay/settlement_queue.h"
#include "replay/traffic.h"

#define EVERY_CLIENT UINT32_MAX

enum run_result { RUN_DONE, RUN_TABLE_FULL, RUN_FAILED };

/* One policy in a run. */
struct policy_setting {
    double count, burst, queue;
    uint64_t clients; /* how many it will see; 0 leaves the policy out */
    uint64_t keys;

    bool is_too_small; /* the file's `keys` was not enough */
    uint64_t bans_started;
    ratemap_policy *handle;
    bool gives_only_verdicts;
};

struct decider {
    const struct traffic *traffic;
    struct policy_setting *settings; /* one for each of the traffic's policies */
    bool has_bans;
    bool needs_details; /* otherwise a decision may have only its verdict, policy and delay */

    /* The last request's checks and decisions, in the order of its charges. */
    ratemap_request checks[RATEMAP_REQUESTS_MAX];
    ratemap_decision each[RATEMAP_REQUESTS_MAX];
    bool is_address_banned; /* it then reached no policy */

    ratemap *map;
    ratemap_match match;
    uint64_t ban_capacity;
    struct settlement_queue pending;
};

/* Starts with the policy file's limits and bans. */
struct decider *decider_create(const struct traffic *traffic);
void decider_free(struct decider *decider);

/* The policy file's limit, with one setting changed to `amount`. */
struct policy_setting setting_with(const struct replay_policy *policy, enum setting_kind kind,
                                   uint64_t amount);

/* False if the algorithm does not take so large a limit. */
bool setting_is_valid(const struct replay_policy *policy, struct policy_setting setting);

/* A run is a start, requests in time order, and a stop, which takes the result so far. After
 * RUN_TABLE_FULL a table has been enlarged, and the caller must repeat the run. RUN_FAILED prints
 * an error. */
enum run_result decider_start(struct decider *decider);
enum run_result decider_stop(struct decider *decider, enum run_result result);

/* Makes all of the request's checks for EVERY_CLIENT, or else only those of one client. */
enum run_result decider_decide(struct decider *decider, const struct request *request,
                               uint32_t client, ratemap_decision *decision);

/* Gives each table room to spare, so that the next run will not have to be repeated. */
void decider_add_headroom(struct decider *decider);
