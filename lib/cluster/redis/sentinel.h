/* The scout's question to a sentinel. */
#pragma once

#include "cluster/redis/client.h"
#include "cluster/redis/reply_reader.h"

void sentinel_ask(struct redis_client *client);

/* Sends calls to the primary that the reply names. If false, the scout's connection has a fault. */
bool sentinel_learn(struct redis_client *client, const redisReply *reply);
