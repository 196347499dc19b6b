/* What a reply means for its call. */
#pragma once

#include "cluster/redis/node.h"

/* Ends a call that has left the node's queue, or sends it on, as its reply demands. */
void answer_call(struct node *node, struct redis_call *call, const redisReply *reply);
