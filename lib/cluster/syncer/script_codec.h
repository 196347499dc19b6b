/* Encodes script calls for Redis, and converts their results into mailbox replies. */
#pragma once

#include "cluster/mailbox/mailbox.h"
#include "cluster/redis/client.h"

struct key_prefix {
    char text[REDIS_PREFIX_MAX + sizeof ":" REDIS_KEY_VERSION ":"];
};

struct key_prefix key_prefix_of(const struct redis_settings *settings);

/* The Redis key is PREFIX:v1:POLICY:DIGEST, with the digest in hexadecimal. */
void script_encode_call(struct redis_call *call, const struct key_prefix *prefix,
                        const char *policy, struct key_digest name, const struct script_args *args);

/* False unless the script could have given this reply to these arguments. */
bool script_decode_reply(const struct redis_call *call, const struct script_args *args,
                         struct script_reply *reply);

struct mailbox_reply mailbox_reply_from_script(const struct script_args *args,
                                               const struct script_reply *reply);
struct mailbox_reply mailbox_reply_from_decision(const ratemap_decision *decision,
                                                 uint64_t charged_us);

/* These add the quota's calendar around the time `now`, and its credit, if it has them. */
void script_args_set_calendar(struct script_args *args, const struct quota *quota, uint64_t now);
void script_args_set_credit(struct script_args *args, const struct quota *quota);

/* True if the script did nothing, because its time was outside the calendar's windows. */
bool script_decode_time(const struct redis_call *call, uint64_t *redis_now_ns);
