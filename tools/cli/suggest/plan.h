/* The policy file that is being suggested, and the steps that fill it in. */
#pragma once

#include <stdio.h>

#include "replay/report_format.h"
#include "suggest/path.h"
#include "suggest/sample.h"

#define LOGINS_MAX        5
#define ASSET_FOLDERS_MAX 8
#define BUSY_PATHS_MAX    5
#define PLAN_ROUTES_MAX   (LOGINS_MAX + ASSET_FOLDERS_MAX + BUSY_PATHS_MAX + 1)
#define PROXIES_MAX       64
#define NOTES_MAX         12

enum policy_role { FOR_LOGIN, FOR_ASSETS, FOR_BUSY_PATH, FOR_THE_REST };

struct planned_policy {
    char name[RATEMAP_NAME_MAX + 1];
    enum policy_role role;
    bool has_many_files; /* a third of its requests are for static files among the pages */
    uint64_t limit, keys;
    bool stays_strict; /* a login's limit denies more than its share of clients */

    uint64_t clients, clients_in_an_hour;
    struct impact impact;
};

struct planned_route {
    char name[RATEMAP_NAME_MAX + 1];
    char match[sizeof "POST " + PATH_BYTES_MAX + sizeof "/*"];
    struct planned_policy *policy;

    /* For a login. */
    bool checks_password;
    const char *success; /* the statuses that seem to mean success, or NULL */
    bool refunds;        /* they clearly do */
};

/* Initialize to zero. It points into itself, so it cannot be copied. */
struct plan {
    char proxies[PROXIES_MAX][RATEMAP_ADDRESS_KEY_SIZE];
    size_t proxy_count;
    uint64_t from_other_proxies; /* requests with X-Forwarded-For whose peer is not trusted */

    struct planned_policy policies[PLAN_ROUTES_MAX];
    size_t policy_count;
    struct planned_route routes[PLAN_ROUTES_MAX];
    size_t route_count;

    /* The results of a replay through the whole file. */
    struct impact impact;
    uint64_t skipped, clients;
    uint64_t busiest_client_requests, private_requests;
    int64_t first_ns, last_ns;

    struct report_text notes[NOTES_MAX];
    size_t note_count;
};

/* Adds a route that is named after `segment`. Without a `policy`, it gets one of its own. */
struct planned_route *plan_add_route(struct plan *plan, ratemap_text segment, enum policy_role role,
                                     struct planned_policy *policy);

/* Opens the text of a plan, and accepts no warning. Prints an error on failure. */
ratemap *plan_open(const char *text, uint64_t flags);

/* The steps, in order. The last route that is chosen matches every path. */
void plan_choose_proxies(struct plan *plan, const struct sample *sample);
void plan_choose_logins(struct plan *plan, const struct sample *sample);
void plan_choose_folders(struct plan *plan, const struct sample *sample);
bool plan_choose_limits(struct plan *plan, const struct sample *sample);
void plan_add_notes(struct plan *plan, const struct sample *sample);

/* The caller frees the text, which is NULL if memory has run out. */
char *plan_text(const struct plan *plan);
void plan_print_json(const struct plan *plan, const char *text);

/* Whether a route for a login takes requests for this path. */
bool plan_has_login(const struct plan *plan, const struct path *path);

static inline int64_t policy_period_ns(const struct planned_policy *policy)
{
    return NS_PER_SECOND * 60 * (policy->role == FOR_LOGIN ? 15 : 1);
}

static inline const char *policy_algorithm(const struct planned_policy *policy)
{
    return policy->role == FOR_LOGIN ? "sliding-log" : "token-bucket";
}
