#include "cluster/syncer/dispatch.h"

#include <stdlib.h>

#include "cluster/check/from_lease.h"
#include "cluster/syncer/key_quota.h"
#include "counters/counters.h"

/* Many keys may be due at once, and their calls must not make a waiting request time out. */
#define REVIEWS_IN_FLIGHT_MAX 128
#define REVIEWS_PER_PASS      256

/* A policy counts as overloaded for this long after one of its calls was given up unsent. */
#define OVERLOAD_NS (10 * NS_PER_SECOND)

/* A late reply comes while the breaker is still open, so its undo is tried again for a while. */
#define UNDO_RETRY_NS   (50 * NS_PER_MS)
#define UNDO_TIMEOUT_NS (10 * NS_PER_SECOND)

struct job {
    struct redis_call call; /* first, so that a call can be cast to its job */
    struct dispatcher *dispatcher;
    struct leased_key *key;
    struct job *next;
    struct mailbox_request request;
    uint64_t serial; /* 0 if no caller is waiting for the reply */
    bool is_stalled;
    bool has_redis_calendar; /* it has been sent again, with the windows at Redis's time */
    struct script_args args;
    uint64_t sent_ns;
    uint64_t undo_deadline_ns; /* 0 until an undo could not be sent */
};

static const struct mailbox *mailbox_of(const struct dispatcher *dispatcher)
{
    return &dispatcher->registry.map->mailbox;
}

static uint64_t now_of(const struct dispatcher *dispatcher)
{
    return clock_now(&mailbox_of(dispatcher)->clock);
}

static bool deliver(struct job *job, struct mailbox_reply answer)
{
    uint64_t serial = job->serial;

    job->serial = 0;
    answer.answered_ns = now_of(job->dispatcher);
    return serial != 0 && mailbox_answer(mailbox_of(job->dispatcher), serial, &answer);
}

static void fail_job(struct job *job)
{
    deliver(job, (struct mailbox_reply){.verdict = REPLY_UNREACHABLE});
    free(job);
}

static void reroute(struct job *job)
{
    job->key = NULL;
    job->next = job->dispatcher->unrouted;
    job->dispatcher->unrouted = job;
}

/* The job has not been sent, so sending it later cannot undo a charge twice. */
static void defer_or_fail(struct job *job)
{
    struct dispatcher *dispatcher = job->dispatcher;

    if (job->request.op != SYNC_UNDO) {
        fail_job(job);
        return;
    }
    if (job->undo_deadline_ns == 0)
        job->undo_deadline_ns = job->sent_ns + UNDO_TIMEOUT_NS;
    if (!dispatcher->deferred)
        dispatcher->retry_ns = job->sent_ns + UNDO_RETRY_NS;
    job->key = NULL;
    job->next = dispatcher->deferred;
    dispatcher->deferred = job;
}

static void reroute_deferred(struct dispatcher *dispatcher, uint64_t now)
{
    for (struct job *job; (job = dispatcher->deferred);) {
        dispatcher->deferred = job->next;
        if (now < job->undo_deadline_ns)
            reroute(job);
        else
            fail_job(job);
    }
}

/* If a check is admitted after its caller has stopped waiting, the charge is undone. */
static void finish(struct job *job, struct mailbox_reply answer)
{
    if (deliver(job, answer) || answer.verdict != REPLY_ADMITTED || job->request.op != SYNC_CHECK) {
        free(job);
        return;
    }
    job->request.op = SYNC_UNDO;
    job->request.charged_us = answer.charged_us;
    job->is_stalled = job->has_redis_calendar = false;
    reroute(job);
}

static struct job *dequeue(struct leased_key *key)
{
    struct job *job = key->queued;

    if (job) {
        key->queued = job->next;
        key->queued_cost = job->next ? subtract_or_zero(key->queued_cost, job->request.cost) : 0;
    }
    return job;
}

static void enqueue(struct leased_key *key, struct job *job)
{
    job->next = NULL;
    *(key->queued ? &key->last_queued->next : &key->queued) = job;
    key->last_queued = job;
    key->queued_cost = min_u64(key->queued_cost + job->request.cost, LEASE_BALANCE_MAX);
}

static void detach_jobs(struct leased_key *key)
{
    if (key->job)
        key->job->key = NULL;
    for (struct job *job; (job = dequeue(key));)
        reroute(job);
}

static void on_stall(struct redis_call *call)
{
    struct job *job = (struct job *)call;

    job->is_stalled = true;
    deliver(job, (struct mailbox_reply){.verdict = REPLY_UNREACHABLE});
    for (struct job *queued; job->key && (queued = dequeue(job->key));)
        fail_job(queued);
}

static void count_reply(const struct job *job, const struct script_reply *reply)
{
    const struct cluster_policy *policy =
        registry_find_policy(&job->dispatcher->registry, job->request.policy);
    struct policy_block *block = policy ? policy->view->block : NULL;

    histogram_add(&mailbox_of(job->dispatcher)->leader_state->latency,
                  now_of(job->dispatcher) - job->sent_ns);
    if (!block)
        return;
    if (job->args.credit_id)
        key_quota_set_credit(policy, job->request.fingerprint, (uint64_t)job->args.credit_id,
                             (uint64_t)job->args.credit_granted, (uint64_t)reply->credit_left);
    if (reply->granted > 0) {
        shared_increment(&block->leases.leases);
        shared_add(&block->leases.leased_milli, (uint64_t)reply->granted);
    }
    if (job->args.returned > 0)
        shared_add(&block->leases.returned_milli, (uint64_t)job->args.returned);
    if (reply->spare_before >= (int64_t)THOUSAND && reply->spare < (int64_t)THOUSAND)
        COUNT(block, ran_dry);
}

static void reschedule(struct dispatcher *dispatcher, struct leased_key *key)
{
    key->job = NULL;
    timer_heap_update(&dispatcher->registry.timers, &key->timer, key->entry.due_ns);
}

static void serve_queue(struct dispatcher *dispatcher, struct leased_key *key);
static bool send_call(struct job *job, const struct cluster_policy *policy);

static bool resend_for_calendar(struct job *job)
{
    const struct cluster_policy *policy =
        registry_find_policy(&job->dispatcher->registry, job->request.policy);
    uint64_t redis_now_ns;

    if (!policy || job->has_redis_calendar || !script_decode_time(&job->call, &redis_now_ns))
        return false;
    job->has_redis_calendar = true;
    script_args_set_calendar(&job->args, &policy->view->quota, redis_now_ns);
    return send_call(job, policy);
}

static void on_end(struct redis_call *call, enum redis_result result)
{
    struct job *job = (struct job *)call;
    struct dispatcher *dispatcher = job->dispatcher;
    struct leased_key *key = job->key;
    struct script_reply reply;
    bool is_answered = result == REDIS_ANSWERED && script_decode_reply(call, &job->args, &reply);

    if (result == REDIS_ANSWERED && !is_answered && job->args.window_starts_us[3] &&
        resend_for_calendar(job))
        return;
    dispatcher->reviews_in_flight -= job->request.op == SYNC_LEASE;
    if (key && result == REDIS_UNSENT)
        key->policy->owner.overloaded_until_ns = now_of(dispatcher) + OVERLOAD_NS;
    if (key)
        key_quota_refresh(key);
    if (is_answered) {
        count_reply(job, &reply);
        if (key)
            lease_entry_on_reply(&key->entry, &reply);
        finish(job, mailbox_reply_from_script(&job->args, &reply));
    } else {
        if (result == REDIS_ANSWERED)
            shared_increment(&mailbox_of(dispatcher)->leader_state->errors);
        if (key && result == REDIS_UNSENT)
            lease_entry_on_send_failure(&key->entry, &job->args);
        else if (key)
            lease_entry_on_no_reply(&key->entry);
        on_stall(call);
        free(job);
    }
    if (key) {
        reschedule(dispatcher, key);
        serve_queue(dispatcher, key);
    }
}

/* Policies have consecutive host ids. Reviews have a group of their own, so that a flood of cold
 * keys does not hold up the refills of the same policy's busy keys. */
static unsigned group_of(const struct job *job, const struct cluster_policy *policy)
{
    return job->request.op == SYNC_LEASE
               ? 0
               : 1 + (unsigned)(policy->owner.host % (RECORD_SYNC_GROUP - 1));
}

static bool send_call(struct job *job, const struct cluster_policy *policy)
{
    struct dispatcher *dispatcher = job->dispatcher;

    job->call =
        (struct redis_call){.group = group_of(job, policy), .on_stall = on_stall, .on_end = on_end};
    script_encode_call(&job->call, &dispatcher->prefix, policy->view->policy.name,
                       job->request.name, &job->args);
    return dispatcher->client && redis_client_send(dispatcher->client, &job->call);
}

static void send_job(struct job *job, const struct cluster_policy *policy,
                     const struct quota *quota, struct leased_key *key)
{
    struct dispatcher *dispatcher = job->dispatcher;

    job->key = key;
    job->sent_ns = now_of(dispatcher);
    script_args_set_calendar(&job->args, quota, job->sent_ns);
    script_args_set_credit(&job->args, quota);
    if (!send_call(job, policy)) {
        if (key) {
            lease_entry_on_send_failure(&key->entry, &job->args);
            reschedule(dispatcher, key);
        }
        defer_or_fail(job);
        return;
    }

    shared_increment(&mailbox_of(dispatcher)->leader_state->calls);
    dispatcher->reviews_in_flight += job->request.op == SYNC_LEASE;
    if (key) {
        key->job = job;
        timer_heap_update(&dispatcher->registry.timers, &key->timer, UINT64_MAX);
    }
}

static void set_script_args(struct job *job, const struct quota *quota)
{
    job->args = script_args_for(quota, (enum sync_op)job->request.op, job->request.cost);
    job->args.charged_us = (int64_t)job->request.charged_us;
}

static bool serve_from_lease(struct job *job, struct leased_key *key)
{
    const struct view *view = key->policy->view;
    struct view own;
    struct lease_snapshot seen;
    ratemap_decision decision;
    enum spend_result result =
        lease_entry_spend(&key->entry, (enum sync_op)job->request.op, job->request.cost, &seen);

    if (result == SPEND_UNKNOWN)
        return false;
    if (key->entry.own_quota) {
        own = *view;
        own.quota = *key->entry.own_quota;
        own.params = own.quota.params;
        view = &own;
    }
    lease_fill_decision(view, seen, job->request.cost, result == SPEND_OK, &decision);
    finish(job, mailbox_reply_from_decision(
                    &decision,
                    lease_global_estimate(view->algorithm, &view->quota, seen).now / NS_PER_US));
    return true;
}

static void serve_queue(struct dispatcher *dispatcher, struct leased_key *key)
{
    for (struct job *job; !key->job && (job = dequeue(key));) {
        if (job->serial != 0 && !mailbox_is_awaited(mailbox_of(dispatcher), job->serial)) {
            free(job);
            continue;
        }
        if (!key_quota_refresh(key) && serve_from_lease(job, key))
            continue;

        set_script_args(job, lease_entry_quota(&key->entry));
        if (lease_entry_prepare_request(&key->entry, &job->args, key->queued_cost) == NEXT_GONE) {
            reroute(job);
            registry_remove_key(&dispatcher->registry, key);
            return;
        }
        send_job(job, key->policy, lease_entry_quota(&key->entry), key);
    }
}

static void handle_refill_notice(struct dispatcher *dispatcher, struct leased_key *key,
                                 const struct mailbox_request *request)
{
    key->entry.demand.step = request->cost;
    if (!key->job)
        timer_heap_update(&dispatcher->registry.timers, &key->timer, 0);
}

static void route(struct job *job)
{
    struct dispatcher *dispatcher = job->dispatcher;
    const struct mailbox_request *request = &job->request;
    struct cluster_policy *policy = registry_find_policy(&dispatcher->registry, request->policy);
    bool spends = request->op == SYNC_CHECK || request->op == SYNC_CHARGE;
    struct leased_key *key =
        policy ? registry_find_key(&dispatcher->registry, policy, request, spends) : NULL;

    if (request->op == SYNC_LEASE && key && request->cost > 0)
        handle_refill_notice(dispatcher, key, request);
    if (request->op == SYNC_LEASE || !policy || (key && key->job && key->job->is_stalled)) {
        fail_job(job);
    } else if (key) {
        enqueue(key, job);
        serve_queue(dispatcher, key);
    } else {
        struct quota own;
        const struct quota *quota = key_quota_find(policy, request->fingerprint, &own);

        set_script_args(job, quota);
        send_job(job, policy, quota, NULL);
    }
}

static void route_unrouted(struct dispatcher *dispatcher)
{
    for (struct job *job; (job = dispatcher->unrouted);) {
        dispatcher->unrouted = job->next;
        route(job);
    }
}

/* If allocation fails, the request stays unanswered and its caller falls back. */
void dispatcher_handle_requests(struct dispatcher *dispatcher, const uint64_t *serials,
                                size_t count)
{
    route_unrouted(dispatcher);
    for (size_t i = 0; i < count; i++) {
        struct mailbox_request request;
        struct job *job =
            mailbox_take(mailbox_of(dispatcher), serials[i], &request) ? malloc(sizeof *job) : NULL;
        if (!job)
            continue;

        *job = (struct job){.dispatcher = dispatcher,
                            .request = request,
                            .serial = request_is_awaited(&request) ? serials[i] : 0};
        route(job);
    }
}

/* If allocation fails, the key's next call does the same. */
void dispatcher_renew_credit(struct dispatcher *dispatcher, const struct view *view,
                             uint64_t fingerprint, struct key_digest name)
{
    struct job *job = calloc(1, sizeof *job);

    if (!job)
        return;
    job->dispatcher = dispatcher;
    job->request = (struct mailbox_request){view->block_offset, SYNC_PEEK,
                                            .fingerprint = fingerprint, .name = name};
    route(job);
}

static bool review(struct dispatcher *dispatcher, struct leased_key *key)
{
    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return false;

    key_quota_refresh(key);

    enum next_step next = lease_entry_review(&key->entry, &job->args);
    if (next == NEXT_SEND) {
        job->dispatcher = dispatcher;
        job->request = (struct mailbox_request){key->policy->view->block_offset, SYNC_LEASE,
                                                .fingerprint = fingerprint_of(key->entry.tag),
                                                .name = key->name};
        send_job(job, key->policy, lease_entry_quota(&key->entry), key);
        return true;
    }
    free(job);
    if (next == NEXT_GONE)
        registry_remove_key(&dispatcher->registry, key);
    else
        reschedule(dispatcher, key);
    return true;
}

uint64_t dispatcher_run_timers(struct dispatcher *dispatcher, uint64_t now)
{
    const struct timer_heap *timers = &dispatcher->registry.timers;

    if (now >= dispatcher->retry_ns)
        reroute_deferred(dispatcher, now);
    route_unrouted(dispatcher);
    for (int i = 0; i < REVIEWS_PER_PASS && timer_heap_due_ns(timers) <= now; i++) {
        if (dispatcher->reviews_in_flight >= REVIEWS_IN_FLIGHT_MAX ||
            !review(dispatcher, (struct leased_key *)timers->heap[0]))
            return UINT64_MAX;
    }
    return dispatcher->unrouted ? now
                                : min_u64(timer_heap_due_ns(timers),
                                          dispatcher->deferred ? dispatcher->retry_ns : UINT64_MAX);
}

void dispatcher_open(struct dispatcher *dispatcher, ratemap *map, uint64_t term, int64_t host)
{
    *dispatcher = (struct dispatcher){.registry = {map, term, host, .on_remove = detach_jobs}};
}

void dispatcher_close(struct dispatcher *dispatcher)
{
    registry_close(&dispatcher->registry);
    reroute_deferred(dispatcher, UINT64_MAX);
    for (struct job *job; (job = dispatcher->unrouted);) {
        dispatcher->unrouted = job->next;
        fail_job(job);
    }
}
