/* hiredis's parser, held to sizes and depths that a Redis server has a use for. Left alone it
 * allocates whatever a header asks for, and frees nested lists by recursion. */
#pragma once

#include <hiredis.h>

#include "base/span.h"

/* It must not move while it is open. */
struct replies {
    redisReader *reader;
    const redisReplyObjectFunctions *plain;
    redisReplyObjectFunctions bounded;
    size_t unanswered_bytes; /* fed since the last whole reply */
};

bool replies_open(struct replies *replies);
void replies_close(struct replies *replies);

/* These return false if the bytes cannot be replies. `reply` is NULL if no whole one has come, and
 * otherwise for freeReplyObject. */
bool replies_feed(struct replies *replies, const char *bytes, size_t length);
bool replies_take(struct replies *replies, redisReply **reply);

/* Empty unless it is a string, a status or an error. */
struct span reply_text(const redisReply *reply);

/* Whether it is an error whose first word is `code`. */
bool reply_is_error(const redisReply *reply, const char *code);

bool reply_is_list(const redisReply *reply, size_t least_length);
