/* hiredis's reply parser, with limits on size and nesting. Without them it allocates whatever a
 * header asks for, and frees nested arrays by unbounded recursion. */
#pragma once

#include <hiredis.h>

#include "base/span.h"

/* hiredis points into this struct, so it must not move while it is open. */
struct reply_reader {
    redisReader *reader;
    const redisReplyObjectFunctions *defaults;
    redisReplyObjectFunctions bounded;
    size_t unparsed_bytes; /* fed since the last complete reply */
};

bool reply_reader_open(struct reply_reader *replies);
void reply_reader_close(struct reply_reader *replies);

/* These return false on a protocol error. `reply` is NULL until a complete reply has arrived. Free
 * it with freeReplyObject. */
bool reply_reader_feed(struct reply_reader *replies, const char *bytes, size_t length);
bool reply_reader_take(struct reply_reader *replies, redisReply **reply);

/* Empty unless the reply is a string, a status or an error. */
struct span reply_text(const redisReply *reply);

/* Whether the reply is an error whose first word is `code`. */
bool reply_is_error(const redisReply *reply, const char *code);

bool reply_is_array(const redisReply *reply, size_t min_length);
