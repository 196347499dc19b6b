/* A leased key has one call out at a time. Requests that come meanwhile queue behind it, and are
 * then mostly served from the lease that it brings, or refused by what it has learnt.
 */
#include "cluster/syncer/dispatch.h"

#include <stdlib.h>

#include "cluster/check/from_lease.h"
#include "counters/counters.h"

/* Many keys may fall due at once. Their calls must not make a waiting request miss its timeout. */
#define REVIEWS_OUT_MAX   128
#define REVIEWS_AT_A_TIME 256

struct job {
    struct redis_call call; /* first, so that it leads to the job */
    struct desk *desk;
    struct tenant *tenant;
    struct job *next;
    struct mailbox_request request;
    uint64_t serial; /* 0 if nobody is waiting for it, or is any more */
    bool is_stalled;
    struct order order;
    uint64_t sent_ns;
};

static const struct mailbox *mailbox_of(const struct desk *desk)
{
    return &desk->books.map->mailbox;
}

static uint64_t now_of(const struct desk *desk)
{
    return clock_now(&mailbox_of(desk)->clock);
}

static bool deliver(struct job *job, struct mailbox_reply answer)
{
    uint64_t serial = job->serial;

    job->serial = 0;
    answer.answered_ns = now_of(job->desk);
    return serial != 0 && mailbox_answer(mailbox_of(job->desk), serial, &answer);
}

static void give_up(struct job *job)
{
    deliver(job, (struct mailbox_reply){.verdict = REPLY_UNREACHABLE});
    free(job);
}

static void rehouse(struct job *job)
{
    job->tenant = NULL;
    job->next = job->desk->homeless;
    job->desk->homeless = job;
}

/* A check that was admitted too late for its caller is taken back. */
static void finish(struct job *job, struct mailbox_reply answer)
{
    if (deliver(job, answer) || answer.verdict != REPLY_ADMITTED || job->request.op != SYNC_CHECK) {
        free(job);
        return;
    }
    job->request.op = SYNC_UNDO;
    job->request.charged_us = answer.charged_us;
    job->is_stalled = false;
    rehouse(job);
}

static struct job *dequeue(struct tenant *tenant)
{
    struct job *job = tenant->queued;

    if (job) {
        tenant->queued = job->next;
        tenant->queued_cost =
            job->next ? subtract_or_zero(tenant->queued_cost, job->request.cost) : 0;
    }
    return job;
}

static void enqueue(struct tenant *tenant, struct job *job)
{
    job->next = NULL;
    *(tenant->queued ? &tenant->last_queued->next : &tenant->queued) = job;
    tenant->last_queued = job;
    tenant->queued_cost = min_u64(tenant->queued_cost + job->request.cost, LEASE_BALANCE_MAX);
}

static void detach_jobs(struct tenant *tenant)
{
    if (tenant->job)
        tenant->job->tenant = NULL;
    for (struct job *job; (job = dequeue(tenant));)
        rehouse(job);
}

static void stall(struct redis_call *call)
{
    struct job *job = (struct job *)call;

    job->is_stalled = true;
    deliver(job, (struct mailbox_reply){.verdict = REPLY_UNREACHABLE});
    for (struct job *queued; job->tenant && (queued = dequeue(job->tenant));)
        give_up(queued);
}

static void count_reply(const struct job *job, const struct reply *reply)
{
    const struct account *account = books_account(&job->desk->books, job->request.policy);
    struct policy_block *block = account ? account->view->block : NULL;

    histogram_add(&mailbox_of(job->desk)->leader_state->latency, now_of(job->desk) - job->sent_ns);
    if (!block)
        return;
    if (reply->granted > 0) {
        shared_increment(&block->leases.leases);
        shared_add(&block->leases.leased_milli, (uint64_t)reply->granted);
    }
    if (job->order.returned > 0)
        shared_add(&block->leases.returned_milli, (uint64_t)job->order.returned);
    if (reply->spare_before >= (int64_t)THOUSAND && reply->spare < (int64_t)THOUSAND)
        shared_increment(&counters_for_cpu(block)->ran_dry);
}

static void release(struct desk *desk, struct tenant *tenant)
{
    tenant->job = NULL;
    agenda_move(&desk->books.agenda, tenant, tenant->holding.due_ns);
}

static void serve_queue(struct desk *desk, struct tenant *tenant);

static void end(struct redis_call *call, enum redis_ending ending)
{
    struct job *job = (struct job *)call;
    struct desk *desk = job->desk;
    struct tenant *tenant = job->tenant;
    struct reply reply;
    bool is_answered = ending == REDIS_ANSWERED && wire_reply(call, &job->order, &reply);

    desk->reviews_out -= job->request.op == SYNC_LEASE;
    if (is_answered) {
        count_reply(job, &reply);
        if (tenant)
            holding_settle(&tenant->holding, &reply);
        finish(job, answer_of_reply(&job->order, &reply));
    } else {
        if (ending == REDIS_ANSWERED)
            shared_increment(&mailbox_of(desk)->leader_state->errors);
        if (tenant)
            holding_unanswered(&tenant->holding);
        stall(call);
        free(job);
    }
    if (tenant) {
        release(desk, tenant);
        serve_queue(desk, tenant);
    }
}

static void send_job(struct job *job, const struct account *account, struct tenant *tenant)
{
    struct desk *desk = job->desk;

    job->call = (struct redis_call){.stall = stall, .end = end};
    job->tenant = tenant;
    job->sent_ns = now_of(desk);
    wire_order(&job->call, &desk->stem, account->view->policy.name, job->request.name, &job->order);
    if (!desk->client || !redis_client_send(desk->client, &job->call)) {
        if (tenant) {
            holding_unsent(&tenant->holding, &job->order);
            release(desk, tenant);
        }
        give_up(job);
        return;
    }

    shared_increment(&mailbox_of(desk)->leader_state->calls);
    desk->reviews_out += job->request.op == SYNC_LEASE;
    if (tenant) {
        tenant->job = job;
        agenda_move(&desk->books.agenda, tenant, UINT64_MAX);
    }
}

static void write_order(struct job *job, const struct account *account)
{
    job->order = order_for(&account->view->quota, (enum sync_op)job->request.op, job->request.cost);
    job->order.charged_us = (int64_t)job->request.charged_us;
}

static bool serve_from_lease(struct job *job, struct tenant *tenant)
{
    const struct view *view = tenant->account->view;
    struct lease_snapshot seen;
    ratemap_decision decision;
    enum spend_result draw =
        holding_draw(&tenant->holding, (enum sync_op)job->request.op, job->request.cost, &seen);

    if (draw == SPEND_UNKNOWN)
        return false;
    lease_fill_decision(view, seen, job->request.cost, draw == SPEND_OK, &decision);
    finish(job, answer_of_decision(&decision,
                                   lease_global_estimate(view->algorithm, &view->quota, seen).now /
                                       NS_PER_US));
    return true;
}

static void serve_queue(struct desk *desk, struct tenant *tenant)
{
    for (struct job *job; !tenant->job && (job = dequeue(tenant));) {
        if (job->serial != 0 && !mailbox_is_wanted(mailbox_of(desk), job->serial)) {
            free(job);
            continue;
        }
        if (serve_from_lease(job, tenant))
            continue;

        write_order(job, tenant->account);
        if (holding_ask(&tenant->holding, &job->order, tenant->queued_cost) == NEXT_GONE) {
            rehouse(job);
            books_forget(&desk->books, tenant);
            return;
        }
        send_job(job, tenant->account, tenant);
    }
}

static void heed_notice(struct desk *desk, struct tenant *tenant,
                        const struct mailbox_request *request)
{
    tenant->holding.demand.step = request->cost;
    if (!tenant->job)
        agenda_move(&desk->books.agenda, tenant, 0);
}

static void route(struct job *job)
{
    struct desk *desk = job->desk;
    const struct mailbox_request *request = &job->request;
    struct account *account = books_account(&desk->books, request->policy);
    bool spends = request->op == SYNC_CHECK || request->op == SYNC_CHARGE;
    struct tenant *tenant = account ? books_tenant(&desk->books, account, request, spends) : NULL;

    if (request->op == SYNC_LEASE && tenant && request->cost > 0)
        heed_notice(desk, tenant, request);
    if (request->op == SYNC_LEASE || !account ||
        (tenant && tenant->job && tenant->job->is_stalled)) {
        give_up(job);
    } else if (tenant) {
        enqueue(tenant, job);
        serve_queue(desk, tenant);
    } else {
        write_order(job, account);
        send_job(job, account, NULL);
    }
}

static void route_homeless(struct desk *desk)
{
    for (struct job *job; (job = desk->homeless);) {
        desk->homeless = job->next;
        route(job);
    }
}

/* Without memory a request is left unanswered, and its caller falls back. */
void desk_take(struct desk *desk, const uint64_t *serials, size_t count)
{
    route_homeless(desk);
    for (size_t i = 0; i < count; i++) {
        struct mailbox_request request;
        struct job *job =
            mailbox_take(mailbox_of(desk), serials[i], &request) ? malloc(sizeof *job) : NULL;
        if (!job)
            continue;

        *job = (struct job){.desk = desk,
                            .request = request,
                            .serial = request_is_awaited(&request) ? serials[i] : 0};
        route(job);
    }
}

static bool review(struct desk *desk, struct tenant *tenant)
{
    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return false;

    enum next_step next = holding_review(&tenant->holding, &job->order);
    if (next == NEXT_SEND) {
        job->desk = desk;
        job->request = (struct mailbox_request){tenant->account->view->block_offset, SYNC_LEASE,
                                                .name = tenant->name};
        send_job(job, tenant->account, tenant);
        return true;
    }
    free(job);
    if (next == NEXT_GONE)
        books_forget(&desk->books, tenant);
    else
        release(desk, tenant);
    return true;
}

uint64_t desk_review(struct desk *desk, uint64_t now)
{
    const struct agenda *agenda = &desk->books.agenda;

    route_homeless(desk);
    for (int i = 0; i < REVIEWS_AT_A_TIME && agenda_due_ns(agenda) <= now; i++) {
        if (desk->reviews_out >= REVIEWS_OUT_MAX || !review(desk, agenda->heap[0]))
            return UINT64_MAX;
    }
    return desk->homeless ? now : agenda_due_ns(agenda);
}

void desk_open(struct desk *desk, ratemap *map, uint64_t term, int64_t host)
{
    *desk = (struct desk){.books = {map, term, host, .on_forgetting = detach_jobs}};
}

void desk_close(struct desk *desk)
{
    books_close(&desk->books);
    for (struct job *job; (job = desk->homeless);) {
        desk->homeless = job->next;
        give_up(job);
    }
}
