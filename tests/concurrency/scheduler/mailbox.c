/* cluster/mailbox/mailbox.c under seeded schedules: callers that give up, run out of time or are
 * stopped until their claims lapse, and one or two syncers, all on the same few cells.
 *
 * A caller must get no answer but its own, and be charged if it was told so. It must be charged
 * only then, unless somebody has died or slept past a lapse, or two syncers are at work.
 */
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
    int takings[REQUESTS];
    int charged[REQUESTS];
    bool was_told[REQUESTS];
} world;

static uint64_t told, undone;

static void pass_time(void)
{
    scheduler_await(WRITES, CLOCK_AT, 1);
    harness.now += world.has_long_pauses && harness_below(4) == 0 ? NS_PER_MINUTE
                                                                  : harness_below(TIMEOUT_NS / 4);
    leader_state.post.state = harness.now | LINK_UP;
    leader_state.suspected_ns = 0;
    if (area.serials % MAILBOX_CELLS >= 2)
        area.serials += MAILBOX_CELLS - area.serials % MAILBOX_CELLS;
}

static void ask(uint64_t number)
{
    struct sync_request sync_request = {
        .request = {number, SYNC_CHECK, number, number, {{number, number}}, 0}};
    struct mailbox_reply answer;

    pass_time();
    if (!sync_request_send(&sync_request, &mailbox, TIMEOUT_NS))
        return;
    do {
        pass_time();
        if (harness_below(8) == 0) {
            sync_request_cancel(&sync_request);
            return;
        }
    } while (!sync_request_collect(&sync_request, &answer));

    if (answer.verdict == REPLY_UNREACHABLE)
        return;
    if (answer.charged_us != number || answer.remaining != (double)number)
        harness_fail("a caller got another's answer");
    world.was_told[number] = true;
    told++;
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
        world.charged[number]--;
        undone++;
        return;
    }
    if (++world.takings[number] > 1)
        harness_fail("a request was taken twice");

    struct mailbox_reply answer = {REPLY_ADMITTED, (double)number, .charged_us = number,
                                   harness.now};
    world.charged[number] += mailbox_answer(&mailbox, serial, &answer);
}

/* Looks at the cells themselves, as reading the whole list of them would take most of the steps. */
static void serve_all(void)
{
    for (size_t cell = 0; cell < 16; cell++) {
        if (area.cells[cell].claim.tag != 0)
            serve(shared_load(&area.cells[cell].claim.tag) >> 3);
    }
}

static void act(int caller)
{
    for (int i = 0; caller < world.syncers && i < 6; i++) {
        pass_time();
        serve_all();
    }
    for (int i = 0; caller >= world.syncers && i < CALLS_EACH; i++)
        ask((uint64_t)caller * CALLS_EACH + (uint64_t)i);
}

static void play(void)
{
    memset(&world, 0, sizeof world);
    memset(area.cells, 0, 32 * sizeof *area.cells);
    area.serials = 0;
    world.syncers = 1 + (int)harness_below(2);
    world.has_long_pauses = harness_below(2);

    bool has_deaths = harness_run(world.syncers + 2 + (int)harness_below(3), act);
    bool is_calm = !has_deaths && !world.has_long_pauses && world.syncers == 1;

    serve_all();
    for (int i = 0; i < REQUESTS; i++) {
        if (world.charged[i] < world.was_told[i] ||
            (world.charged[i] > world.was_told[i] && is_calm))
            harness_fail("a request's charge is not what its caller was told");
    }
}

int main(int argc, char **argv)
{
    uint64_t count = harness_run_seeds(argc, argv, play);

    if (count >= 1000 && (told < count / 10 || undone < count / 100))
        errx(EXIT_FAILURE, "hardly any request was answered, or undone");
    return EXIT_SUCCESS;
}
