/* Several hosts that share one Redis. Each is a region, with a syncer in a process of its own. */
#pragma once

#include "support/redis_servers.h"
#include "support/support.h"

#define HOSTS 4

/* So that a busy machine is not taken for an outage. A syncer must still beat in
 * HEARTBEAT_TIMEOUT_NS. */
#define PATIENT "timeout = 10s"

/* No window ends in a test, and no bucket refills by a thousandth. */
#define ENDLESS "366d"

/* The bodies of policies that admit `count` in a test. */
#define WINDOW(count)   "algorithm = fixed-window\nlimit = " #count "/" ENDLESS "\n"
#define UNLEASED(count) "lease = off\n" WINDOW(count)

/* Where a stopped clock starts: a whole hour. */
#define EPOCH SECONDS(1800000000)

struct site {
    struct test_redis *redis; /* NULL unless the site started it */
    char header[256];         /* its [redis] section */
    ratemap *maps[HOSTS];
    ratemap_policy *p[HOSTS]; /* each host's policy p */
    pid_t syncers[HOSTS];
};

void clean_up_site(void);

#define SITE_SUITE(name) TestSuite(name, .fini = clean_up_site, .timeout = 120)

/* `policy` is the body of [policy p], less its scope; more sections may follow it. */
struct site site_on(const char *url, int hosts, const char *redis_keys, const char *policy);
struct site site_start(int hosts, const char *redis_keys, const char *policy);
void site_apply(const struct site *site, int host, const char *policy);

/* One host, on a server whose clock moves only by set_redis_clock. */
struct site site_start_stopped(int64_t now_ns, const char *policy);
void set_redis_clock(int64_t now_ns);

/* Returns when it is at work or standing by. */
pid_t start_syncer(ratemap *map);

/* Returns when it has stopped. */
void pause_syncer(pid_t syncer);

/* SIGTERM stops it in good order. */
void end_syncer(pid_t syncer, int signal);

/* These fail the test on an error. */
ratemap_decision check(ratemap_policy *policy, const char *key, double cost);
ratemap_decision peek(ratemap_policy *policy, const char *key, double cost);
ratemap_sync_stats sync_stats_of(ratemap *map);

/* Of cost 1. */
ratemap_request flagged_request(ratemap_policy *policy, const char *key, uint32_t flags);

/* Polls until it is no longer pending. */
ratemap_decision see_through(ratemap_decision decision, ratemap_decision *each);

/* What Redis holds as used of a key of policy p. */
double used_in_redis(const struct test_redis *server, const char *key);
struct settings redis_key_of(const char *key);

void expect_every_key_to_expire(const struct test_redis *server);

void pause_ms(int ms);

#define AWAIT(condition)                                                                           \
    for (int waited_ms = 0; !(condition); waited_ms += 2, pause_ms(2))                             \
    cr_assert_lt(waited_ms, 30000, "never so: %s", #condition)
