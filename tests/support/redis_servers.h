/* Runs the redis-server on PATH on free loopback ports, without persistence. Any failure ends the
 * program with errx. A server dies with the thread that started it. */
#pragma once

#include <hiredis.h>
#include <stdbool.h>
#include <sys/types.h>

#define TEST_SENTINEL_NAME "quotas"
#define TEST_CLUSTER_NODES 3
#define TEST_CLUSTER_SLOTS 16384

/* Every field is optional. The strings must outlive the server. */
struct test_redis_options {
    const char *config;   /* more lines of redis.conf */
    const char *password; /* the default user's; it is not put in `url` */
    const char *preload;  /* for LD_PRELOAD */
    const char *variable; /* "NAME=VALUE" */
    bool is_tls;          /* the port speaks TLS; `config` must name the certificates */
};

struct test_redis {
    char url[64];
    char unix_url[96];
    int port;

    pid_t pid; /* 0 while it is killed */
    bool is_sentinel;
    char directory[64];
    struct test_redis_options options;
};

/* `options` may be NULL. The server answers when this returns, and is valid until clean-up. */
struct test_redis *test_redis_start(const struct test_redis_options *options);

/* Kills every server and removes its files. It also runs at exit. */
void test_redis_clean_up(void);

void test_redis_kill(struct test_redis *server);

/* Kills the server if it is running, and starts it again on the same port with no data. */
void test_redis_restart(struct test_redis *server);

void test_redis_pause(struct test_redis *server);
void test_redis_resume(struct test_redis *server);

/* These take a redisCommand format and open a new connection for each command. The first returns
 * any reply, to be freed with freeReplyObject. The others fail on an error reply. */
redisReply *test_redis_command(const struct test_redis *server, const char *format, ...);
void test_redis_run(const struct test_redis *server, const char *format, ...);

/* Converts an integer or string reply to a number. Nil gives 0. */
long long test_redis_number(const struct test_redis *server, const char *format, ...);

/* The number after `label` in INFO, such as "cmdstat_evalsha:calls="; 0 if there is none. */
long long test_redis_info(const struct test_redis *server, const char *label);

/* Repeats a command until its reply holds `text`. */
void test_redis_await(const struct test_redis *server, const char *command, const char *text);

/* A port on which nothing listens, and which no other test will take until clean-up. */
int test_redis_reserve_port(void);

struct test_sentinel {
    char url[96];
    struct test_redis *primary, *replica, *sentinel;
};

/* The options are for the primary and the replica; with TLS, `config` is for the sentinel too. */
struct test_sentinel test_sentinel_start(const struct test_redis_options *options);

/* Forces a failover, waits for it, and swaps `primary` and `replica`. The old primary accepts
 * writes for some more seconds. */
void test_sentinel_fail_over(struct test_sentinel *group);

/* Waits for the failover that the sentinel starts by itself after the primary is killed. */
void test_sentinel_await_failover(struct test_sentinel *group);

struct test_cluster {
    char url[96];
    struct test_redis *nodes[TEST_CLUSTER_NODES];
    unsigned char owners[TEST_CLUSTER_SLOTS]; /* indexes of `nodes`; at first, equal ranges */
};

/* Takes 2 s, because a new node rejects writes that long. A dead node does not stop the others. */
struct test_cluster test_cluster_start(const struct test_redis_options *options);

int test_cluster_slot(const struct test_cluster *cluster, const char *key);

/* The steps that move slots `first` to `last` to node `to`. The old owner answers ASK for new keys
 * after the first step, ASK for all keys after the second, and MOVED after the third. */
void test_cluster_begin_move(struct test_cluster *cluster, int first, int last, int to);
void test_cluster_move_keys(struct test_cluster *cluster, int first, int last, int to);
void test_cluster_end_move(struct test_cluster *cluster, int first, int last, int to);
