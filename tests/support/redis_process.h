/* Starts a server in separate steps, so that redis_groups.c can write files in between. */
#pragma once

#include "support/redis_servers.h"

/* Redis 6 always puts the cluster bus at this offset from the client port. */
#define BUS_PORT_OFFSET 10000

/* Allocates a port, a directory and a redis.conf. test_redis_restart starts the server. */
struct test_redis *test_redis_prepare(const struct test_redis_options *options);

/* Appends to a file in the server's directory. */
__attribute__((format(printf, 3, 4))) void
test_redis_write(const struct test_redis *server, const char *file, const char *format, ...);

/* Sleeps briefly. After too many tries, prints the server's log and fails. */
void test_redis_sleep_or_fail(const struct test_redis *server, int *tries, const char *awaited);
