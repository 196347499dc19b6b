#include "cluster/redis/reply_reader.h"

#include <string.h>

/* The greatest reply is CLUSTER SLOTS, with a range for each slot. */
#define LIST_LENGTH_MAX 16384
#define LIST_DEPTH_MAX  6
#define REPLY_BYTES_MAX ((size_t)16 * 1024 * 1024)
#define WORD_BYTES_MAX  ((size_t)64 * 1024)

#if HIREDIS_MAJOR >= 1
typedef size_t list_length;
#else
typedef int list_length;
#endif

static void *create_bounded_list(const redisReadTask *task, list_length length)
{
    const struct replies *replies = task->privdata;
    unsigned depth = 0;

    for (const redisReadTask *outer = task; outer; outer = outer->parent)
        depth++;
    if (task->type != REDIS_REPLY_ARRAY || length > LIST_LENGTH_MAX || depth > LIST_DEPTH_MAX)
        return NULL;
    return replies->plain->createArray(task, length);
}

bool replies_open(struct replies *replies)
{
    *replies = (struct replies){.reader = redisReaderCreate()};
    if (!replies->reader)
        return false;
    replies->plain = replies->reader->fn;
    replies->bounded = *replies->plain;
    replies->bounded.createArray = create_bounded_list;
    replies->reader->fn = &replies->bounded;
    replies->reader->privdata = replies;
    return true;
}

void replies_close(struct replies *replies)
{
    if (replies->reader)
        redisReaderFree(replies->reader);
    replies->reader = NULL;
}

bool replies_feed(struct replies *replies, const char *bytes, size_t length)
{
    redisReader *reader = replies->reader;

    replies->unanswered_bytes += length;
    return replies->unanswered_bytes <= REPLY_BYTES_MAX &&
           reader->len - reader->pos <= WORD_BYTES_MAX &&
           redisReaderFeed(reader, bytes, length) == REDIS_OK;
}

bool replies_take(struct replies *replies, redisReply **reply)
{
    void *taken = NULL;
    bool ok = redisReaderGetReply(replies->reader, &taken) == REDIS_OK;

    if (taken)
        replies->unanswered_bytes = 0;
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

bool reply_is_list(const redisReply *reply, size_t least_length)
{
    return reply->type == REDIS_REPLY_ARRAY && reply->elements >= least_length;
}
