/* hiredis's parser, held to sizes and depths that a Redis server has a use for. Left alone it
 * allocates whatever a header asks for, and frees nested lists by recursion. */
#pragma once

#include <hiredis.h>

#include "base/span.h"

/* It must not move while it is open. */
struct reply_reader {
    redisReader *reader;
    const redisReplyObjectFunctions *defaults;
    redisReplyObjectFunctions bounded;
    size_t unparsed_bytes; /* fed since the last whole reply */
};

bool reply_reader_open(struct reply_reader *replies);
void reply_reader_close(struct reply_reader *replies);

/* These return false if the bytes cannot be replies. `reply` is NULL if no whole one has come, and
 * otherwise for freeReplyObject. */
bool reply_reader_feed(struct reply_reader *replies, const char *bytes, size_t length);
bool reply_reader_take(struct reply_reader *replies, redisReply **reply);

/* Empty unless it is a string, a status or an error. */
struct span reply_text(const redisReply *reply);

/* Whether it is an error whose first word is `code`. */
bool reply_is_error(const redisReply *reply, const char *code);

bool reply_is_array(const redisReply *reply, size_t min_length);
