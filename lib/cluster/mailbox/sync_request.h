/* One call's dealings with the syncer, from the caller's side. */
#pragma once

#include "cluster/mailbox/mailbox.h"

/* Starts as zeros. It may be sent several times, and they share one `timeout` between them. */
struct sync_request {
    const struct mailbox *mailbox;
    uint64_t serial; /* 0 unless a request is out */
    uint64_t waited_ns;
    uint64_t sent_ns;
    uint64_t deadline_ns;
    struct mailbox_request request;
};

/* False if the syncer cannot be asked. */
bool sync_request_send(struct sync_request *sync_request, const struct mailbox *mailbox,
                       uint64_t timeout_ns);

/* False while the answer may still come in time. */
bool sync_request_collect(struct sync_request *sync_request, struct mailbox_reply *answer);

/* Sleeps until sync_request_collect is worth calling. */
void sync_request_await(const struct sync_request *sync_request);

/* How long a caller that cannot sleep should leave it. */
uint64_t sync_request_pause_ns(const struct sync_request *sync_request);

/* Takes back the charge of a check that was answered as admitted. */
void sync_request_undo(const struct sync_request *sync_request);

/* Ends a request that is out, if there is one, and leaves nothing charged for it. */
void sync_request_cancel(struct sync_request *sync_request);
