/* The region's clock on real hardware. tests/concurrency/scheduler/clock.c tests its races. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/named_region.h"

SUITE(clock);

#define SOURCE "/sys/devices/system/clocksource/clocksource0"

/* Longer than any segment. */
#define SLACK_NS (20 * NS_PER_MS)

/* On a busy machine, calibration can fail a few times. */
static bool wait_for_counter(ratemap *map)
{
    for (int i = 0; i < 10000 && strcmp(ratemap_clock_name(map), "cpu") != 0; i++)
        usleep(1000);
    return strcmp(ratemap_clock_name(map), "cpu") == 0;
}

static bool is_off(ratemap *map)
{
    return calibration_mode(pair_load(&map->region.clock.shared->calibration)) == MODE_OFF &&
           strcmp(ratemap_clock_name(map), "system") == 0;
}

static ratemap *open_counting(const char *text)
{
    if (host_tsc_trust() != TRUSTED)
        skip_test("the kernel does not keep time by the CPU's counter");

    ratemap *map = open_text("%s", text);
    cr_assert(wait_for_counter(map));
    return map;
}

static bool matches_kernel_clock(ratemap *map)
{
    uint64_t before = host_clock();
    uint64_t now = (uint64_t)ratemap_now(map) - map->region.clock.offset;
    return now + SLACK_NS >= before && now <= host_clock() + SLACK_NS;
}

Test(clock, the_cycle_counter_tracks_the_kernels_clock)
{
    ratemap *map = open_counting(POLICY);

    for (uint64_t end = host_clock() + 5 * SLACK_NS; host_clock() < end;)
        cr_assert(matches_kernel_clock(map));
    cr_expect(wait_for_counter(map));
}

static void record_summary(const ratemap_change *change, void *text)
{
    snprintf(text, sizeof(struct text), "%s", change->summary);
}

Test(clock, clock_system_disables_the_counter_for_all_processes_until_an_apply_enables_it)
{
    const char *path = scratch_path("region");
    struct text no_clock = region_text(path, POLICY), summary = {""};
    ratemap *first = open_counting(no_clock.text);

    ratemap *second = open_text("%s", region_text(path, "clock = System\n" POLICY).text);
    cr_expect(is_off(first) && is_off(second));
    cr_expect(ratemap_differs(first) && !ratemap_differs(second));
    cr_expect_eq(open_and_check(no_clock.text), RATEMAP_OK);
    cr_expect(is_off(first), "an open that names no clock has changed it");

    ratemap_apply_options options = {sizeof options, .policy_text = no_clock.text,
                                     .report = record_summary, .context = &summary};
    cr_assert_eq(ratemap_apply_with(first, &options, NULL), RATEMAP_OK);
    cr_expect_str_eq(summary.text, "clock system -> auto");
    cr_expect(wait_for_counter(second));
}

Test(clock, an_unknown_clock_name_is_refused)
{
    expect_refused("private", "clock = tsc\n" POLICY, RATEMAP_ERR_CONFIG,
                   "clock \"tsc\" is unknown; write auto or system");
    cr_expect_str_eq(ratemap_clock_name(NULL), "system");
}

Test(clock, after_a_suspend_the_kernels_clock_is_used_until_the_counter_is_recalibrated)
{
    ratemap *map = open_counting(POLICY);
    struct shared_clock *shared = map->region.clock.shared;

    shared->mismatches = 8; /* makes calibration last long enough to observe */

    /* Simulates a suspend: the kernel's clock gains a second on the counter. */
    shared->calibration.state -= NS_PER_SECOND;
    usleep(SLACK_NS / NS_PER_US);
    cr_expect(matches_kernel_clock(map));
    cr_expect_eq(shared->mismatches, 9);
    cr_expect_eq(calibration_mode(pair_load(&shared->calibration)), MODE_CALIBRATING);
    cr_expect(wait_for_counter(map) && matches_kernel_clock(map));
}

Test(clock, a_damaged_calibration_does_not_move_the_time)
{
    ratemap *map = open_text(POLICY);
    struct shared_clock *shared = map->region.clock.shared;
    uint64_t seed = 0;

    for (int i = 0; i < 10000; i++) {
        shared->calibration.tag = random_below(&seed, UINT64_MAX);
        shared->calibration.state = random_below(&seed, UINT64_MAX);
        shared->mismatches = random_below(&seed, UINT64_MAX);
        cr_assert(matches_kernel_clock(map));
    }
}

struct clock_race {
    ratemap *map;
    shared_word latest;
    _Atomic bool is_done;
};

static int64_t keep_switching_clock(struct clock_race *shared)
{
    int failures = 0;

    for (int i = 0; i < 10; i++) {
        const char *text = i % 2 ? POLICY : "[ratemap]\nclock = system\n" POLICY;
        failures += ratemap_apply_text(shared->map, text, NULL) != RATEMAP_OK;
        usleep(i % 2 ? 20000 : 1000);
    }
    shared->is_done = true;
    return failures > 0 ? RACER_FAILED : 0;
}

/* Returns how often time went backwards while racer 0 was switching the clock. */
static int64_t count_backward_steps(void *context, int index)
{
    struct clock_race *shared = context;
    int64_t steps_back = 0;

    if (index == 0)
        return keep_switching_clock(shared);
    do {
        uint64_t published = shared_load(&shared->latest), now = (uint64_t)ratemap_now(shared->map);
        steps_back += now < published;
        shared_store_max(&shared->latest, now);
    } while (!shared->is_done);
    return steps_back;
}

Test(clock, time_is_monotonic_across_processes)
{
    struct clock_race *shared = shared_memory(sizeof *shared);

    shared->map = open_text(POLICY);
    cr_expect_eq(race(PROCESSES, count_backward_steps, shared), 0);
    cr_expect_gt(shared_load(&shared->latest), 0);
}

Test(clock, the_counter_is_used_only_if_it_is_the_kernels_clock_source)
{
    struct text text = region_text(scratch_path("region"), POLICY);
    ratemap *running = open_counting(text.text);

    if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("empty", SOURCE, "tmpfs", 0, NULL) != 0)
        skip_test("needs a mount of its own");

    /* With the clock source hidden, as in a chroot, an open neither enables nor disables the
     * counter. */
    cr_expect(is_off(open_text(POLICY)));
    cr_expect(wait_for_counter(open_text("%s", text.text)));

    FILE *source = fopen(SOURCE "/current_clocksource", "we");
    cr_assert(source && fputs("hpet\n", source) >= 0 && fclose(source) == 0);
    cr_expect_eq(open_and_check(text.text), RATEMAP_OK);
    cr_expect(is_off(running));
}

enum { AGREES = 1, UNSUPPORTED };

struct container {
    struct text text;
    ratemap *map;
    const char *offset;
    int64_t outside_ns;
};

static bool agrees(ratemap *map, int64_t outside_ns)
{
    return map && ratemap_now(map) >= outside_ns && ratemap_now(map) < outside_ns + SECONDS(100) &&
           ratemap_check(ratemap_find(map, "p"), "key", 3, 1, NULL) == RATEMAP_DENIED;
}

static int64_t use_inside(void *context, int index)
{
    const struct container *container = context;

    (void)index;
    usleep(SLACK_NS / NS_PER_US); /* so that this process has to calibrate the next segment */
    return agrees(container->map, container->outside_ns) &&
           agrees(ratemap_open_text(container->text.text, NULL), container->outside_ns);
}

static int64_t enter_namespace(void *context, int index)
{
    const struct container *container = context;
    int fd = unshare(CLONE_NEWTIME) == 0 ? open("/proc/self/timens_offsets", O_WRONLY) : -1;

    if (fd < 0 || write(fd, container->offset, strlen(container->offset)) < 0)
        return UNSUPPORTED;

    /* This process is still outside, though /proc now shows it the offset. */
    if (!use_inside(context, index))
        return 0;

    int status;
    pid_t child = fork();
    if (child == 0)
        _exit((int)use_inside(context, index));
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

Test(clock, processes_in_other_time_namespaces_see_the_same_time)
{
    static const char *const offsets[] = {"boottime 864000 5", "boottime -2 500000000"};
    static const char *const clocks[] = {"clock = auto\n" POLICY, "clock = system\n" POLICY};

    for (size_t i = 0; i < COUNT_OF(offsets) * COUNT_OF(clocks); i++) {
        const char *path = scratch_numbered(i);
        struct container container = {region_text(path, clocks[i % 2]), .offset = offsets[i / 2]};

        container.map = open_text("%s", container.text.text);
        cr_assert_eq(ratemap_check(ratemap_find(container.map, "p"), "key", 3, 3, NULL),
                     RATEMAP_OK);
        container.outside_ns = ratemap_now(container.map);

        int64_t result = in_child(enter_namespace, &container);
        if (result == UNSUPPORTED)
            skip_test("needs a time namespace of its own");
        cr_expect_eq(result, AGREES, "%s, %s", container.offset, clocks[i % 2]);
        cr_expect(matches_kernel_clock(container.map));
    }
}
