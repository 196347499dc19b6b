#include "cluster/redis/cluster_protocol.h"

#include <string.h>

/* CRC-16/XMODEM, one byte at a time. Its polynomial is x^16 + x^12 + x^5 + 1. */
unsigned cluster_slot(const char *key)
{
    unsigned crc = 0;

    for (; *key; key++) {
        unsigned top = (crc >> 8 ^ (unsigned char)*key) & 0xff;

        top ^= top >> 4;
        crc = (crc << 8 ^ top << 12 ^ top << 5 ^ top) & 0xffff;
    }
    return crc % CLUSTER_SLOTS;
}

/* An empty host means the one that sent the reply. */
static bool set_endpoint(struct redis_address *address, struct span host, uint64_t port,
                         const struct redis_address *sender)
{
    if (host.length >= 2 && host.start[0] == '[' && host.start[host.length - 1] == ']')
        host = span_tail(span_head(host, host.length - 1), 1);
    return redis_address_set(address, host.length > 0 ? host : span_of(sender->host), port);
}

static bool is_below(const redisReply *reply, long long bound)
{
    return reply->type == REDIS_REPLY_INTEGER && reply->integer >= 0 && reply->integer < bound;
}

/* [first slot, last slot, [host, port, ...], replicas...] */
static bool is_range(const redisReply *range)
{
    if (!reply_is_array(range, 3) || !reply_is_array(range->element[2], 2))
        return false;

    redisReply *const *primary = range->element[2]->element;
    return is_below(range->element[1], CLUSTER_SLOTS) &&
           is_below(range->element[0], range->element[1]->integer + 1) &&
           (primary[0]->type == REDIS_REPLY_STRING || primary[0]->type == REDIS_REPLY_NIL) &&
           is_below(primary[1], UINT16_MAX + 1);
}

bool cluster_is_slot_map(const redisReply *reply)
{
    long long slots = 0;

    if (!reply_is_array(reply, 0))
        return false;
    for (size_t i = 0; i < reply->elements; i++) {
        if (!is_range(reply->element[i]))
            return false;
        slots +=
            reply->element[i]->element[1]->integer - reply->element[i]->element[0]->integer + 1;
    }
    return slots <= CLUSTER_SLOTS;
}

bool cluster_read_range(const redisReply *entry, const struct redis_address *sender,
                        struct slot_range *range)
{
    redisReply *const *primary = entry->element[2]->element;

    range->first = (unsigned)entry->element[0]->integer;
    range->last = (unsigned)entry->element[1]->integer;
    return set_endpoint(&range->primary, reply_text(primary[0]), (uint64_t)primary[1]->integer,
                        sender);
}

/* Parses "MOVED 3999 HOST:PORT". An IPv6 host contains colons too. */
bool cluster_read_redirect(const redisReply *reply, const struct redis_address *sender,
                           struct redirect *redirect)
{
    struct span rest = reply_text(reply);
    uint64_t slot, port;

    redirect->is_moved = span_take(&rest, "moved ");
    if (reply->type != REDIS_REPLY_ERROR || (!redirect->is_moved && !span_take(&rest, "ask ")))
        return false;

    struct span digits = span_head(rest, span_find(rest, ' '));
    struct span endpoint = span_trim(span_tail(rest, digits.length));
    const char *colon = memrchr(endpoint.start, ':', endpoint.length);
    if (!colon || !span_read_number(digits, CLUSTER_SLOTS - 1, &slot))
        return false;

    struct span host = span_head(endpoint, (size_t)(colon - endpoint.start));
    redirect->slot = (unsigned)slot;
    return span_read_number(span_tail(endpoint, host.length + 1), UINT16_MAX, &port) &&
           set_endpoint(&redirect->address, host, port, sender);
}
