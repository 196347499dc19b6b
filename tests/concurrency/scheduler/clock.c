/* Tests region/clock.h under random schedules, on a simulated host whose TSC drifts, restarts and
 * jumps. Time must never go backward between calls, and must stay near the kernel's. */
#include "region/clock.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "concurrency/scheduler/protocol_harness.h"

#define CALLS_EACH 6

/* A segment's length at the slowest simulated TSC. */
#define SEGMENT_MAX_NS SEGMENT_CYCLES

/* The tolerance when the TSC has a constant rate and is never disabled. */
#define CLOSE_NS (2 * NS_PER_US)

static struct {
    bool is_stable;
    uint64_t kernel_ns;
    uint64_t millicycles;
    uint64_t millicycles_per_ns;
    uint64_t latest_ns; /* the latest that any call has returned */
} world;

static struct shared_clock shared;
static const struct region_clock region_clock = {&shared, 0};
static uint64_t calls, calls_by_cycles;

static void pass(uint64_t ns)
{
    world.kernel_ns += ns;
    world.millicycles += ns * world.millicycles_per_ns;
}

static void before_reading_a_clock(void)
{
    scheduler_await(READS, CLOCK_AT, 1);
    pass(1 + harness_below(60));
}

uint64_t cpu_cycles(void)
{
    before_reading_a_clock();
    return world.millicycles / 1000;
}

uint64_t host_clock(void)
{
    before_reading_a_clock();
    return world.kernel_ns;
}

static void disturb(void)
{
    const uint64_t segment = 1000 * SEGMENT_CYCLES;

    switch (harness_below(6)) {
    case 0: /* a suspend, after which the TSC restarts */
        world.kernel_ns += harness_below(100 * NS_PER_SECOND);
        world.millicycles /= 2;
        break;
    case 1: /* a VM migration */
        world.millicycles += segment + harness_below(1000 * segment);
        world.millicycles_per_ns = 1000 + harness_below(4000);
        break;
    case 2: /* the kernel slews its clock */
        world.millicycles_per_ns += harness_below(9) - 4;
        break;
    case 3:
        clock_forbid_cycles(&region_clock);
        break;
    default:
        clock_allow_cycles(&region_clock);
    }
}

static void read_clock_and_check(void)
{
    scheduler_await(CALLS, CLOCK_AT, 1);
    uint64_t least_ns = world.latest_ns, began_ns = world.kernel_ns;
    uint64_t now = clock_now(&region_clock);
    uint64_t slack_ns = world.is_stable ? CLOSE_NS : 2 * SEGMENT_MAX_NS;

    if (now < least_ns)
        harness_fail("time went back by %" PRIu64 " ns", least_ns - now);
    if (now + slack_ns < began_ns || now > world.kernel_ns + slack_ns)
        harness_fail("time is %" PRId64 " ns from the kernel's", (int64_t)(now - world.kernel_ns));
    world.latest_ns = least_ns = max_u64(world.latest_ns, now);
    if (harness_below(4) == 0 && clock_ceiling(&region_clock) < least_ns)
        harness_fail("the ceiling is below a time that was told");
    calls++;
    calls_by_cycles += shared.calibration.tag & MODE_COUNTING ? 1 : 0;
}

static void act(int caller)
{
    (void)caller;
    for (int i = 0; i < CALLS_EACH; i++) {
        scheduler_await(WRITES, CLOCK_AT, 1);
        pass(harness_below(2) ? 0 : harness_below(UINT64_C(1) << (18 + harness_below(7))));
        if (!world.is_stable && harness_below(8) == 0)
            disturb();
        read_clock_and_check();
    }
}

static void run_schedule(void)
{
    world.is_stable = harness_below(2);
    world.kernel_ns = NS_PER_MINUTE + harness_below(NS_PER_DAY);
    world.millicycles_per_ns = 1100 + harness_below(3900);
    world.millicycles = world.kernel_ns * world.millicycles_per_ns;
    world.latest_ns = 0;
    shared = (struct shared_clock){0};
    clock_allow_cycles(&region_clock);
    harness_run(2 + (int)harness_below(3), act);
}

int main(int argc, char **argv)
{
    uint64_t count = harness_run_seeds(argc, argv, run_schedule);

    if (count >= 100 && calls_by_cycles < calls / 4)
        errx(EXIT_FAILURE, "the counter was hardly used");
    return EXIT_SUCCESS;
}
