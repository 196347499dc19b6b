#include "cluster/syncer/script_codec.h"

#include <stdio.h>
#include <string.h>

#include "algorithm/registry.h"

/* Lua numbers are doubles, which are exact up to this value. */
#define EXACT_MAX (INT64_C(1) << 53)

#define DIGEST_DIGITS (2 * sizeof(struct key_digest))

static_assert(sizeof(struct script_args) <= REDIS_NUMBERS_MAX * sizeof(int64_t),
              "too many numbers");
static_assert(sizeof(struct key_prefix) + RATEMAP_NAME_MAX + DIGEST_DIGITS <= REDIS_KEY_MAX,
              "the key is too long");

struct key_prefix key_prefix_of(const struct redis_settings *settings)
{
    struct key_prefix prefix;

    snprintf(prefix.text, sizeof prefix.text, "%s:" REDIS_KEY_VERSION ":", settings->prefix);
    return prefix;
}

void script_args_set_calendar(struct script_args *args, const struct quota *quota, uint64_t now)
{
    const struct calendar_cache *cache =
        quota->row == ALGORITHM_fixed_window ? quota->params.window.calendar : NULL;

    if (cache) {
        struct calendar_window current = calendar_window_at(cache->calendar, now);
        const uint64_t starts_ns[] = {
            calendar_window_at(cache->calendar, subtract_or_zero(current.start_ns, 1)).start_ns,
            current.start_ns, current.end_ns,
            calendar_window_at(cache->calendar, current.end_ns).end_ns};

        for (size_t i = 0; i < COUNT_OF(starts_ns); i++)
            args->window_starts_us[i] = (int64_t)(starts_ns[i] / NS_PER_US);
    }
}

void script_args_set_credit(struct script_args *args, const struct quota *quota)
{
    args->credit_id = (int64_t)quota->credit.id;
    args->credit_granted = (int64_t)quota->credit.granted_milli;
    args->credit_spent = (int64_t)(quota->credit.granted_milli - quota->credit.left_milli);
    args->credit_left_us = (int64_t)(quota->credit.left_ns / NS_PER_US);
}

void script_encode_call(struct redis_call *call, const struct key_prefix *prefix,
                        const char *policy, struct key_digest name, const struct script_args *args)
{
    const uint8_t *bytes = (const uint8_t *)name.words;
    char *end = stpcpy(stpcpy(call->key, prefix->text), policy);
    bool is_leased = args->host != 0;

    *end++ = ':';
    for (size_t i = 0; i < DIGEST_DIGITS; i++)
        *end++ = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 0xf];
    *end = '\0';
    memcpy(call->numbers, args, sizeof *args);
    call->count = (args->window_starts_us[3] || args->credit_id ? sizeof *args
                   : is_leased ? offsetof(struct script_args, window_starts_us)
                               : offsetof(struct script_args, returned)) /
                  sizeof(int64_t);
}

bool script_decode_time(const struct redis_call *call, uint64_t *redis_now_ns)
{
    *redis_now_ns = (uint64_t)call->numbers[0] * NS_PER_US;
    return call->count == 1 && call->numbers[0] >= 0 && call->numbers[0] <= EXACT_MAX;
}

bool script_decode_reply(const struct redis_call *call, const struct script_args *args,
                         struct script_reply *reply)
{
    if (call->count != sizeof *reply / sizeof(int64_t) - !args->credit_id)
        return false;
    for (size_t i = 0; i < call->count; i++) {
        if (call->numbers[i] > EXACT_MAX || call->numbers[i] < -EXACT_MAX)
            return false;
    }
    reply->credit_left = 0;
    memcpy(reply, call->numbers, call->count * sizeof(int64_t));
    return reply->granted >= 0 && reply->granted <= args->most && reply->now_us >= 0 &&
           reply->retry_us >= RATEMAP_NEVER &&
           (reply->reset_us | reply->more_us | reply->delay_us | reply->refunded |
            reply->credit_left) >= 0;
}

struct mailbox_reply mailbox_reply_from_script(const struct script_args *args,
                                               const struct script_reply *reply)
{
    const int64_t ns = NS_PER_US;
    double spare =
        ((double)(args->capacity - reply->used) + (double)reply->part / (double)args->period_us) /
        1000;

    return (struct mailbox_reply){
        .verdict = reply->is_admitted ? REPLY_ADMITTED : REPLY_DENIED,
        .remaining = spare > 0 ? spare : 0,
        .debt = spare < 0 ? -spare : 0,
        .retry_after_ns = reply->retry_us == RATEMAP_NEVER ? RATEMAP_NEVER : reply->retry_us * ns,
        .reset_after_ns = reply->reset_us * ns,
        .more_after_ns = reply->more_us * ns,
        .delay_ns = reply->delay_us * ns,
        .charged_us = (uint64_t)reply->now_us,
        .unrefunded = args->op == SYNC_REFUND
                          ? subtract_or_zero((uint64_t)args->cost, (uint64_t)reply->refunded)
                          : 0,
    };
}

struct mailbox_reply mailbox_reply_from_decision(const ratemap_decision *decision,
                                                 uint64_t charged_us)
{
    return (struct mailbox_reply){
        .verdict = decision->allowed ? REPLY_ADMITTED : REPLY_DENIED,
        .remaining = decision->remaining,
        .debt = decision->debt,
        .retry_after_ns = decision->retry_after_ns,
        .reset_after_ns = decision->reset_after_ns,
        .more_after_ns = decision->more_after_ns,
        .charged_us = charged_us,
    };
}
