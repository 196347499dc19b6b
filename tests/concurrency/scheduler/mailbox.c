/* Tests cluster/mailbox/mailbox.c under seeded schedules. One or two syncers share a few cells with
 * callers that cancel, time out, or are stopped until their claims expire.
 *
 * A caller must receive only its own reply, and must be charged if it was admitted. It must not be
 * charged otherwise, unless a process died, a claim expired or two syncers were running. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "cluster/mailbox/sync_request.h"
#include "concurrency/scheduler/protocol_harness.h"

#define CALLS_EACH 2
#define REQUESTS   (CALLERS_MAX * CALLS_EACH)
#define TIMEOUT_NS (10 * NS_PER_MS)

static struct mailbox_area area;
static struct leader_state leader_state;
static const struct mailbox mailbox = {&area, &leader_state, {0}};

static struct {
    int syncers;
    bool has_long_pauses;
    int times_taken[REQUESTS];
    int charged[REQUESTS];
    bool was_admitted[REQUESTS];
} sim;

static uint64_t admissions_reported, undone;

static void advance_clock(void)
{
    scheduler_await(WRITES, CLOCK_AT, 1);
    harness.now += sim.has_long_pauses && harness_below(4) == 0 ? NS_PER_MINUTE
                                                                : harness_below(TIMEOUT_NS / 4);
    leader_state.leadership.state = harness.now | LINK_UP;
    leader_state.suspected_ns = 0;
    if (area.serials % MAILBOX_CELLS >= 2)
        area.serials += MAILBOX_CELLS - area.serials % MAILBOX_CELLS;
}

static void ask(uint64_t number)
{
    struct sync_request sync_request = {
        .request = {number, SYNC_CHECK, number, number, {{number, number}}, 0, 0}};
    struct mailbox_reply answer;

    advance_clock();
    if (!sync_request_send(&sync_request, &mailbox, TIMEOUT_NS))
        return;
    do {
        advance_clock();
        if (harness_below(8) == 0) {
            sync_request_cancel(&sync_request);
            return;
        }
    } while (!sync_request_collect(&sync_request, &answer));

    if (answer.verdict == REPLY_UNREACHABLE)
        return;
    if (answer.charged_us != number || answer.remaining != (double)number)
        harness_fail("a caller got another's answer");
    sim.was_admitted[number] = true;
    admissions_reported++;
}

static void serve(uint64_t serial)
{
    struct mailbox_request request;

    if (!mailbox_take(&mailbox, serial, &request))
        return;

    uint64_t number = request.policy;
    if (request.cost != number || request.name.words[1] != number)
        harness_fail("a syncer took a mixture of two requests");
    if (request.op == SYNC_UNDO) {
        sim.charged[number]--;
        undone++;
        return;
    }
    if (++sim.times_taken[number] > 1)
        harness_fail("a request was taken twice");

    struct mailbox_reply answer = {REPLY_ADMITTED, (double)number, .charged_us = number,
                                   harness.now};
    sim.charged[number] += mailbox_answer(&mailbox, serial, &answer);
}

/* Reads the cells directly, because mailbox_list would use up most of the schedule's steps. */
static void serve_all(void)
{
    for (size_t cell = 0; cell < 16; cell++) {
        if (area.cells[cell].claim.tag != 0)
            serve(shared_load(&area.cells[cell].claim.tag) >> 3);
    }
}

static void run_thread(int caller)
{
    for (int i = 0; caller < sim.syncers && i < 6; i++) {
        advance_clock();
        serve_all();
    }
    for (int i = 0; caller >= sim.syncers && i < CALLS_EACH; i++)
        ask((uint64_t)caller * CALLS_EACH + (uint64_t)i);
}

static void run_schedule(void)
{
    memset(&sim, 0, sizeof sim);
    memset(area.cells, 0, 32 * sizeof *area.cells);
    area.serials = 0;
    sim.syncers = 1 + (int)harness_below(2);
    sim.has_long_pauses = harness_below(2);

    bool has_deaths = harness_run(sim.syncers + 2 + (int)harness_below(3), run_thread);
    bool is_fault_free = !has_deaths && !sim.has_long_pauses && sim.syncers == 1;

    serve_all();
    for (int i = 0; i < REQUESTS; i++) {
        if (sim.charged[i] < sim.was_admitted[i] ||
            (sim.charged[i] > sim.was_admitted[i] && is_fault_free))
            harness_fail("a request's charge is not what its caller was told");
    }
}

int main(int argc, char **argv)
{
    uint64_t count = harness_run_seeds(argc, argv, run_schedule);

    if (count >= 1000 && (admissions_reported < count / 10 || undone < count / 100))
        errx(EXIT_FAILURE, "hardly any request was answered, or undone");
    return EXIT_SUCCESS;
}
