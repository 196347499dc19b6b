/* The region's clock on this machine's own counter. schedules/clock.c has the protocol's races. */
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

/* A busy machine can fail a few trials. */
static bool comes_to_count(ratemap *map)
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
    cr_assert(comes_to_count(map));
    return map;
}

static bool is_on_time(ratemap *map)
{
    uint64_t before = host_clock();
    uint64_t now = (uint64_t)ratemap_now(map) - map->region.clock.offset;
    return now + SLACK_NS >= before && now <= host_clock() + SLACK_NS;
}

Test(clock, the_counter_keeps_to_the_kernels_time)
{
    ratemap *map = open_counting(POLICY);

    for (uint64_t end = host_clock() + 5 * SLACK_NS; host_clock() < end;)
        cr_assert(is_on_time(map));
    cr_expect(comes_to_count(map));
}

static void note_summary(const ratemap_change *change, void *text)
{
    snprintf(text, sizeof(struct text), "%s", change->summary);
}

Test(clock, system_turns_the_counter_off_for_everybody_until_a_file_says_otherwise)
{
    const char *path = scratch_path("region");
    struct text plain = named(path, POLICY), said = {""};
    ratemap *first = open_counting(plain.text);

    ratemap *second = open_text("%s", named(path, "clock = System\n" POLICY).text);
    cr_expect(is_off(first) && is_off(second));
    cr_expect(ratemap_differs(first) && !ratemap_differs(second));
    cr_expect_eq(visit(plain.text), RATEMAP_OK);
    cr_expect(is_off(first), "an open that names no clock has changed it");

    ratemap_apply_options options = {sizeof options, .policy_text = plain.text,
                                     .report = note_summary, .context = &said};
    cr_assert_eq(ratemap_apply_with(first, &options, NULL), RATEMAP_OK);
    cr_expect_str_eq(said.text, "clock system -> auto");
    cr_expect(comes_to_count(second));
}

Test(clock, another_name_is_refused)
{
    expect_refused("private", "clock = tsc\n" POLICY, RATEMAP_ERR_CONFIG,
                   "clock \"tsc\" is unknown; write auto or system");
    cr_expect_str_eq(ratemap_clock_name(NULL), "system");
}

Test(clock, after_a_suspension_the_kernel_tells_the_time_until_the_counter_has_proved_itself)
{
    ratemap *map = open_counting(POLICY);
    struct shared_clock *shared = map->region.clock.shared;

    shared->mismatches = 8; /* for a trial that is long enough to be seen */

    /* To the line, it is as if the kernel's clock had run on for a second by itself. */
    shared->calibration.state -= NS_PER_SECOND;
    usleep(SLACK_NS / NS_PER_US);
    cr_expect(is_on_time(map));
    cr_expect_eq(shared->mismatches, 9);
    cr_expect_eq(calibration_mode(pair_load(&shared->calibration)), MODE_CALIBRATING);
    cr_expect(comes_to_count(map) && is_on_time(map));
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
        cr_assert(is_on_time(map));
    }
}

struct relay {
    ratemap *map;
    shared_word latest;
    _Atomic bool is_over;
};

static int64_t keep_changing_the_clock(struct relay *relay)
{
    int failures = 0;

    for (int i = 0; i < 10; i++) {
        const char *text = i % 2 ? POLICY : "[ratemap]\nclock = system\n" POLICY;
        failures += ratemap_apply_text(relay->map, text, NULL) != RATEMAP_OK;
        usleep(i % 2 ? 20000 : 1000);
    }
    relay->is_over = true;
    return failures > 0 ? RACER_FAILED : 0;
}

/* Returns how often time went back, for as long as the first racer changes the clock. */
static int64_t pass_the_time_on(void *context, int index)
{
    struct relay *relay = context;
    int64_t steps_back = 0;

    if (index == 0)
        return keep_changing_the_clock(relay);
    do {
        uint64_t told = shared_load(&relay->latest), now = (uint64_t)ratemap_now(relay->map);
        steps_back += now < told;
        shared_store_max(&relay->latest, now);
    } while (!relay->is_over);
    return steps_back;
}

Test(clock, time_never_goes_back_from_one_process_to_another)
{
    struct relay *relay = shared_memory(sizeof *relay);

    relay->map = open_text(POLICY);
    cr_expect_eq(race(PROCESSES, pass_the_time_on, relay), 0);
    cr_expect_gt(shared_load(&relay->latest), 0);
}

Test(clock, the_counter_is_used_only_on_the_kernels_word)
{
    struct text text = named(scratch_path("region"), POLICY);
    ratemap *running = open_counting(text.text);

    if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("empty", SOURCE, "tmpfs", 0, NULL) != 0)
        skip_test("needs a mount of its own");

    /* As in a chroot: it neither starts the counter, nor stops one that others have started. */
    cr_expect(is_off(open_text(POLICY)));
    cr_expect(comes_to_count(open_text("%s", text.text)));

    FILE *source = fopen(SOURCE "/current_clocksource", "we");
    cr_assert(source && fputs("hpet\n", source) >= 0 && fclose(source) == 0);
    cr_expect_eq(visit(text.text), RATEMAP_OK);
    cr_expect(is_off(running));
}

enum { AGREES = 1, CANNOT_TRY };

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
    usleep(SLACK_NS / NS_PER_US); /* so that this process has to draw the next line */
    return agrees(container->map, container->outside_ns) &&
           agrees(ratemap_open_text(container->text.text, NULL), container->outside_ns);
}

static int64_t enter_namespace(void *context, int index)
{
    const struct container *container = context;
    int fd = unshare(CLONE_NEWTIME) == 0 ? open("/proc/self/timens_offsets", O_WRONLY) : -1;

    if (fd < 0 || write(fd, container->offset, strlen(container->offset)) < 0)
        return CANNOT_TRY;

    /* This process is still outside, though /proc now shows it the offset. */
    if (!use_inside(context, index))
        return 0;

    int status;
    pid_t child = fork();
    if (child == 0)
        _exit((int)use_inside(context, index));
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

Test(clock, processes_in_other_time_namespaces_share_it)
{
    static const char *const offsets[] = {"boottime 864000 5", "boottime -2 500000000"};
    static const char *const clocks[] = {"clock = auto\n" POLICY, "clock = system\n" POLICY};

    for (size_t i = 0; i < COUNT_OF(offsets) * COUNT_OF(clocks); i++) {
        const char *path = scratch_numbered(i);
        struct container container = {named(path, clocks[i % 2]), .offset = offsets[i / 2]};

        container.map = open_text("%s", container.text.text);
        cr_assert_eq(ratemap_check(ratemap_find(container.map, "p"), "key", 3, 3, NULL),
                     RATEMAP_OK);
        container.outside_ns = ratemap_now(container.map);

        int64_t result = in_child(enter_namespace, &container);
        if (result == CANNOT_TRY)
            skip_test("needs a time namespace of its own");
        cr_expect_eq(result, AGREES, "%s, %s", container.offset, clocks[i % 2]);
        cr_expect(is_on_time(container.map));
    }
}
