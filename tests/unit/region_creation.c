/* Processes that race, pause or die while they create a region. */
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/named_region.h"

SUITE(region_creation);

Test(region_creation, racing_creators_all_get_the_same_region)
{
    const char *path = scratch_path("region");

    for (int round = 0; round < 20; round++) {
        struct text text = region_text(path, POLICY);
        cr_expect_eq(race(round % 2 ? THREADS : PROCESSES, open_and_check_racer, text.text), 3);
        cr_expect_eq(unlink(path), 0);
    }
    cr_expect_eq(files_in_scratch(), 0);
}

Test(region_creation, creators_race_safely_while_another_process_holds_the_directory_lock)
{
    int directory = open(scratch_path(""), O_RDONLY);
    struct text text = region_text(scratch_path("region"), POLICY);

    cr_assert_eq(flock(directory, LOCK_EX), 0);
    cr_expect_eq(race(PROCESSES, open_and_check_racer, text.text), 3);
    close(directory);
}

/* Only a system call can leave anything behind. Returns false if the creator finishes first. */
static bool kill_creator_after(int stops, char *text)
{
    pid_t child = start_traced(open_and_check_racer, text);
    int status = 0;

    for (int i = 0; i < stops; i++) {
        cr_assert(ptrace(PTRACE_SYSCALL, child, NULL, NULL) == 0 && waitpid(child, &status, 0) > 0);
        if (!WIFSTOPPED(status))
            return false;
    }
    cr_assert(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) > 0);
    return true;
}

Test(region_creation, a_creator_killed_at_any_system_call_leaves_a_complete_region_or_nothing)
{
    scratch_under("/dev/shm");

    const char *path = scratch_path("region");
    struct text text = region_text(path, POLICY);
    int outcomes[2] = {0};

    for (int stops = 0; kill_creator_after(stops, text.text); stops++) {
        bool was_created = access(path, F_OK) == 0;
        int64_t admitted = race(PROCESSES, open_and_check_racer, text.text);

        cr_expect(admitted == 3 || (was_created && admitted == 2), "after %d", stops);
        cr_expect_eq(files_in_scratch(), 1);
        cr_assert_eq(unlink(path), 0);
        outcomes[was_created]++;
    }
    cr_expect(outcomes[false] > 10 && outcomes[true] > 10);
}
