/* The checks that wait for their request's response, to be charged or refunded by it. */
#include "php_ratemap.h"

/* Like a set of permits, this belongs to the request and uses persistent memory (B). */
struct settlement {
    struct settlement *next;
    pid_t owner;                   /* a forked child must not settle its parent's request */
    const struct limiter *limiter; /* from forRequest(); NULL for PHP's own request */
    ratemap_worker *worker;
    ratemap_worker_ref *ref;
    ratemap_worker_check *check;
};

void settlements_hold(const struct limiter *limiter, ratemap_worker_check *check)
{
    struct settlement *settlement = pemalloc(sizeof *settlement, true);

    ratemap_worker_retain(limiter->worker);
    *settlement = (struct settlement){
        .next = RATEMAP_G(settlements),
        .owner = getpid(),
        .limiter = limiter->given.headers ? limiter : NULL,
        .worker = limiter->worker,
        .ref = ratemap_worker_ref_retain(limiter->ref),
        .check = check,
    };
    RATEMAP_G(settlements) = settlement;
}

void settlements_respond(const struct limiter *limiter, const ratemap_http_response *response)
{
    for (const struct settlement *each = RATEMAP_G(settlements); each; each = each->next) {
        if (each->limiter == limiter && each->owner == getpid())
            ratemap_worker_respond(each->check, response);
    }
}

/* The line is only queued, because a destructor must not bail out. */
static void end(const struct settlement *settlement)
{
    if (settlement->limiter && settlement->check->needs_response)
        ratemap_log_queue_add_once(log_queue, "a request from forRequest() ended without a call to "
                                              "reportResponse(), so its status counts as 499");
    ratemap_worker_end(settlement->check, RATEMAP_END_KEEP_PERMITS);
}

void settlements_end_request(const struct limiter *limiter)
{
    for (struct settlement **link = &RATEMAP_G(settlements); *link;) {
        struct settlement *settlement = *link;

        if (limiter && settlement->limiter != limiter) {
            link = &settlement->next;
            continue;
        }
        *link = settlement->next;
        if (settlement->owner == getpid())
            end(settlement);
        free(settlement->check);
        ratemap_worker_ref_release(settlement->ref);
        ratemap_worker_close(settlement->worker);
        pefree(settlement, true);
    }
}
