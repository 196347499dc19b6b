#include "cluster/redis/reply_reader.h"

#include <string.h>

/* The largest valid reply is CLUSTER SLOTS with one range per slot. */
#define ARRAY_LENGTH_MAX 16384
#define ARRAY_DEPTH_MAX  6
#define REPLY_BYTES_MAX  ((size_t)16 * 1024 * 1024)
#define STRING_BYTES_MAX ((size_t)64 * 1024)

#if HIREDIS_MAJOR >= 1
typedef size_t array_length;
#else
typedef int array_length;
#endif

static void *create_bounded_array(const redisReadTask *task, array_length length)
{
    const struct reply_reader *replies = task->privdata;
    unsigned depth = 0;

    for (const redisReadTask *outer = task; outer; outer = outer->parent)
        depth++;
    if (task->type != REDIS_REPLY_ARRAY || length > ARRAY_LENGTH_MAX || depth > ARRAY_DEPTH_MAX)
        return NULL;
    return replies->defaults->createArray(task, length);
}

bool reply_reader_open(struct reply_reader *replies)
{
    *replies = (struct reply_reader){.reader = redisReaderCreate()};
    if (!replies->reader)
        return false;
    replies->defaults = replies->reader->fn;
    replies->bounded = *replies->defaults;
    replies->bounded.createArray = create_bounded_array;
    replies->reader->fn = &replies->bounded;
    replies->reader->privdata = replies;
    return true;
}

void reply_reader_close(struct reply_reader *replies)
{
    if (replies->reader)
        redisReaderFree(replies->reader);
    replies->reader = NULL;
}

bool reply_reader_feed(struct reply_reader *replies, const char *bytes, size_t length)
{
    redisReader *reader = replies->reader;

    replies->unparsed_bytes += length;
    return replies->unparsed_bytes <= REPLY_BYTES_MAX &&
           reader->len - reader->pos <= STRING_BYTES_MAX &&
           redisReaderFeed(reader, bytes, length) == REDIS_OK;
}

bool reply_reader_take(struct reply_reader *replies, redisReply **reply)
{
    void *taken = NULL;
    bool ok = redisReaderGetReply(replies->reader, &taken) == REDIS_OK;

    if (taken)
        replies->unparsed_bytes = 0;
    *reply = taken;
    return ok;
}

struct span reply_text(const redisReply *reply)
{
    bool has_text = reply->type == REDIS_REPLY_STRING || reply->type == REDIS_REPLY_STATUS ||
                    reply->type == REDIS_REPLY_ERROR;

    return has_text ? (struct span){reply->str, reply->len} : span_of("");
}

bool reply_is_error(const redisReply *reply, const char *code)
{
    return reply->type == REDIS_REPLY_ERROR && span_find(reply_text(reply), ' ') == strlen(code) &&
           memcmp(reply->str, code, strlen(code)) == 0;
}

bool reply_is_array(const redisReply *reply, size_t min_length)
{
    return reply->type == REDIS_REPLY_ARRAY && reply->elements >= min_length;
}
