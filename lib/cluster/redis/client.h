/* Running one script on keys, wherever they are: a pipelined connection to each server that is
 * needed, found again whenever it is lost. For one thread, which must have SIGPIPE blocked. Times
 * are clock_steady(0).
 *
 * Each server has a circuit breaker. It opens when the connection breaks, when a call has had no
 * answer for `timeout`, or when a probe fails; and closes when a probe succeeds. A probe is the
 * script with no arguments, on a key of the client's own, and the script must make it a write.
 */
#pragma once

#include "cluster/redis/client_types.h"

struct redis_client;

/* Whether this build could connect with these settings, or with any if they are NULL. If not, the
 * error is RATEMAP_ERR_UNSUPPORTED. */
bool redis_is_supported(const struct redis_settings *settings, ratemap_error *error);

/* Copies the settings, and connects later. Passwords and certificates are read at each attempt. */
struct redis_client *redis_client_new(const struct redis_settings *settings,
                                      struct redis_client_options options, ratemap_error *error);

/* Ends every call as lost. `client` may be NULL. */
void redis_client_free(struct redis_client *client);

/* Queues a call, and never calls back. False if the breaker for its key is open. Calls on one key
 * run in the order sent, unless they are redirected or the script has to be loaded. */
bool redis_client_send(struct redis_client *client, struct redis_call *call);

/* Writes what is queued, waits up to `timeout_ns` for something to happen, and deals with all that
 * has or is due. Only looking up a host's name can block it for longer. */
void redis_client_work(struct redis_client *client, uint64_t timeout_ns);

/* Whether it is waiting on a socket: to connect, to write or for an answer. */
bool redis_client_is_busy(const struct redis_client *client);

/* When redis_client_work must next be called, if it is not busy. */
uint64_t redis_client_due_ns(const struct redis_client *client);

enum redis_health redis_client_health(const struct redis_client *client);
