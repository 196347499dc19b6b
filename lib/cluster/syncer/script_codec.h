/* Between the syncer's terms and those of Redis and of the exchange. */
#pragma once

#include "cluster/mailbox/mailbox.h"
#include "cluster/redis/client.h"

struct key_prefix {
    char text[REDIS_PREFIX_MAX + sizeof ":" REDIS_KEY_VERSION ":"];
};

struct key_prefix key_prefix_of(const struct redis_settings *settings);

/* The key is PREFIX:v1:POLICY:NAME, with the name in hexadecimal. */
void script_encode_call(struct redis_call *call, const struct key_prefix *prefix,
                        const char *policy, struct key_digest name, const struct script_args *args);

/* False unless it is a reply that the script could have given to this order. */
bool script_decode_reply(const struct redis_call *call, const struct script_args *args,
                         struct script_reply *reply);

struct mailbox_reply mailbox_reply_from_script(const struct script_args *args,
                                               const struct script_reply *reply);
struct mailbox_reply mailbox_reply_from_decision(const ratemap_decision *decision,
                                                 uint64_t charged_us);
