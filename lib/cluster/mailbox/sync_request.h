/* One call's dealings with the syncer, from the caller's side. */
#pragma once

#include "cluster/mailbox/mailbox.h"

/* Starts as zeros. It may be sent several times, and they share one `timeout` between them. */
struct errand {
    const struct exchange *exchange;
    uint64_t serial; /* 0 unless a request is out */
    uint64_t waited_ns;
    uint64_t sent_ns;
    uint64_t deadline_ns;
    struct request request;
};

/* False if the syncer cannot be asked. */
bool errand_send(struct errand *errand, const struct exchange *exchange, uint64_t timeout_ns);

/* False while the answer may still come in time. */
bool errand_collect(struct errand *errand, struct answer *answer);

/* Sleeps until errand_collect is worth calling. */
void errand_await(const struct errand *errand);

/* How long a caller that cannot sleep should leave it. */
uint64_t errand_pause_ns(const struct errand *errand);

/* Takes back the charge of a check that was answered as admitted. */
void errand_undo(const struct errand *errand);

/* Ends a request that is out, if there is one, and leaves nothing charged for it. */
void errand_cancel(struct errand *errand);
