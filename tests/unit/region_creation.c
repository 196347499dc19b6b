/* Makers that race, stop or die. */
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/named_region.h"

SUITE(region_making);

Test(region_making, racing_makers_all_get_the_same_one)
{
    const char *path = scratch_path("region");

    for (int round = 0; round < 20; round++) {
        struct text text = named(path, POLICY);
        cr_expect_eq(race(round % 2 ? THREADS : PROCESSES, visit_as_racer, text.text), 3);
        cr_expect_eq(unlink(path), 0);
    }
    cr_expect_eq(files_in_scratch(), 0);
}

Test(region_making, makers_race_safely_while_a_stranger_holds_the_directorys_lock)
{
    int directory = open(scratch_path(""), O_RDONLY);
    struct text text = named(scratch_path("region"), POLICY);

    cr_assert_eq(flock(directory, LOCK_EX), 0);
    cr_expect_eq(race(PROCESSES, visit_as_racer, text.text), 3);
    close(directory);
}

/* Only a system call can leave anything behind. False if the maker finishes in fewer. */
static bool kill_maker_after(int stops, char *text)
{
    pid_t child = start_traced(visit_as_racer, text);
    int status = 0;

    for (int i = 0; i < stops; i++) {
        cr_assert(ptrace(PTRACE_SYSCALL, child, NULL, NULL) == 0 && waitpid(child, &status, 0) > 0);
        if (!WIFSTOPPED(status))
            return false;
    }
    cr_assert(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) > 0);
    return true;
}

Test(region_making, a_maker_killed_at_any_system_call_leaves_a_whole_region_or_nothing)
{
    scratch_under("/dev/shm");

    const char *path = scratch_path("region");
    struct text text = named(path, POLICY);
    int outcomes[2] = {0};

    for (int stops = 0; kill_maker_after(stops, text.text); stops++) {
        bool was_made = access(path, F_OK) == 0;
        int64_t admitted = race(PROCESSES, visit_as_racer, text.text);

        cr_expect(admitted == 3 || (was_made && admitted == 2), "after %d", stops);
        cr_expect_eq(files_in_scratch(), 1);
        cr_assert_eq(unlink(path), 0);
        outcomes[was_made]++;
    }
    cr_expect(outcomes[false] > 10 && outcomes[true] > 10);
}
