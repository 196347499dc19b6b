/* One client for each test, with a script that counts. */
#pragma once

#include <criterion/criterion.h>

#include "base/clock.h"
#include "cluster/redis/client.h"
#include "support/redis_servers.h"
#include "support/scratch.h"

void driver_clean_up(void);

#define SUITE(name) TestSuite(name, .fini = driver_clean_up, .timeout = 120)

/* The client is worked until the condition holds. The suite's timeout ends a wait in vain. */
#define WORK_UNTIL(condition)                                                                      \
    do {                                                                                           \
        while (!(condition))                                                                       \
            redis_client_work(driver.client, 5 * NS_PER_MS);                                       \
    } while (0)

/* For this amount, the script returns a text. */
#define AMOUNT_FOR_TEXT 0

/* A line of redis.conf for a user who may run only the script, and the keys that log in as it. */
#define LEAST_USER  "user limiter on >s3same ~* +eval +evalsha +hget +hset +pexpire"
#define LEAST_LOGIN "user = limiter\npassword = s3same"

struct driver {
    struct redis_client *client;
    char notes[16384]; /* a line for each */
    int note_count;
    shared_word errors, reconnects;
    int unended; /* calls */
};

extern struct driver driver;

struct test_call {
    struct redis_call call;
    int stalls, ends;
    enum redis_result result;
};

/* Replaces the client. Unless the body says otherwise, its timeout is too long to be met. */
PRINTF_LIKE(1, 2) void open_client(const char *body, ...);

/* Starts a server, and returns when a new client is up. `more` is added to the body. */
struct test_redis *connect_to_a_server(const char *more);

void await_health(enum redis_health health);
void await_note(const char *part);
void await_calls(void);
void work_for(uint64_t ns);

/* The script adds `amount` to the key, and returns the sum. */
bool send_add(struct test_call *call, const char *key, int64_t amount);

/* These send a call that adds 1, and wait for its end. The first requires an answer. */
int64_t must_add(const char *key);
enum redis_result ending_of_add(const char *key);

/* What a server holds for the key. */
long long sum_in(const struct test_redis *server, const char *key);
