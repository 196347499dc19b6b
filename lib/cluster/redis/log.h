/* What the context tells its owner, through whichever callbacks it was given. */
#pragma once

#include "cluster/redis/client_context.h"

void count_error(struct client_context *context);
void count_reconnect(struct client_context *context);

void log_message(struct client_context *context, const char *message);

/* "KIND at ADDRESS WHAT" */
void log_event(struct client_context *context, const char *kind,
               const struct redis_address *address, const char *what);

/* Notes a fault unless `noted`, a checksum which this updates, says that it is the last one. */
void log_fault(struct client_context *context, const char *kind,
               const struct redis_address *address, const ratemap_error *fault,
               uint64_t *logged_fault);

/* Notes why a call was refused; but seldom, as every call might be, each in other words. */
void log_rejection(struct client_context *context, const struct redis_address *address,
                   const ratemap_error *fault);
