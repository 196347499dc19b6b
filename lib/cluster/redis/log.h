/* What the client tells its owner, through whichever callbacks it was given. */
#pragma once

#include "cluster/redis/client.h"

void count_error(struct redis_client *client);
void count_reconnect(struct redis_client *client);

void note(struct redis_client *client, const char *message);

/* "KIND at ADDRESS WHAT" */
void note_about(struct redis_client *client, const char *kind, const struct redis_address *address,
                const char *what);

/* Notes a fault unless `noted`, a checksum which this updates, says that it is the last one. */
void note_fault(struct redis_client *client, const char *kind, const struct redis_address *address,
                const ratemap_error *fault, uint64_t *noted);

/* Notes why a call was refused; but seldom, as every call might be, each in other words. */
void note_refusal(struct redis_client *client, const struct redis_address *address,
                  const ratemap_error *fault);
