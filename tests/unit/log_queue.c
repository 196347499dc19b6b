/* The log queue: escaping, repeats, bounds and forks. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/worker_fixture.h"

TestSuite(log_queue, .fini = finish, .timeout = 120);

static size_t drain(ratemap_log_line *last)
{
    size_t count = 0;

    while (ratemap_log_queue_next(queue, last))
        count++;
    return count;
}

Test(log_queue, the_queue_escapes_lines_drops_repeats_and_signals_its_descriptor)
{
    ratemap_log_line line;

    queue = ratemap_log_queue_create();
    ratemap_log_queue_add_once(queue, "é\n");
    ratemap_log_queue_add_once(queue, "é\n");
    cr_expect(is_readable(ratemap_log_queue_fd(queue), 0));
    cr_expect_eq(drain(&line), 1);
    cr_expect_str_eq(line.message, "é\\x0a");
    cr_expect_not(is_readable(ratemap_log_queue_fd(queue), 0));

    create_with((ratemap_worker_options){.policy_file = scratch_path("none"), .queue = queue});
    for (int i = 0; i < 3; i++, skip_retry_interval())
        ratemap_worker_start(worker);
    cr_expect(is_readable(ratemap_log_queue_fd(queue), 0));
    cr_expect_eq(drain(&line), 1);
}

Test(log_queue, the_queue_bounds_its_lines_and_its_different_errors)
{
    ratemap_log_line line;
    char message[16];
    size_t total = 0;

    queue = ratemap_log_queue_create();
    for (int round = 0; round < 6; round++) {
        for (int i = 0; i < (round == 0 ? 100 : 60 * (round + 1)); i++) {
            snprintf(message, sizeof message, "%d", i);
            ratemap_log_queue_add_once(queue, message);
        }
        total += drain(&line);
        cr_expect(round > 0 || total == 64);
    }
    cr_expect_eq(total, 257);
    cr_expect_not_null(strstr(line.message, "too many different failures"));
}

Test(log_queue, a_forked_child_starts_with_an_empty_queue)
{
    ratemap_log_line line;
    int status;

    queue = ratemap_log_queue_create();
    ratemap_log_queue_add_once(queue, "failure");
    pid_t child = fork();
    if (child == 0) {
        size_t inherited = drain(&line);
        ratemap_log_queue_add_once(queue, "failure");
        _exit(inherited != 0 || drain(&line) != 1);
    }
    cr_expect(waitpid(child, &status, 0) == child && status == 0);
    cr_expect_eq(drain(&line), 1);
}
