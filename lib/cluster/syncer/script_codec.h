/* Between the syncer's terms and those of Redis and of the exchange. */
#pragma once

#include "cluster/mailbox/mailbox.h"
#include "cluster/redis/client.h"

struct key_stem {
    char text[REDIS_PREFIX_MAX + sizeof ":" ORDER_KEY_VERSION ":"];
};

struct key_stem key_stem_of(const struct redis_settings *settings);

/* The key is PREFIX:v1:POLICY:NAME, with the name in hexadecimal. */
void wire_order(struct redis_call *call, const struct key_stem *stem, const char *policy,
                struct key_digest name, const struct order *order);

/* False unless it is a reply that the script could have given to this order. */
bool wire_reply(const struct redis_call *call, const struct order *order, struct reply *reply);

struct mailbox_reply answer_of_reply(const struct order *order, const struct reply *reply);
struct mailbox_reply answer_of_decision(const ratemap_decision *decision, uint64_t charged_us);
