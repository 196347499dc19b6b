/* Runs schedules on the real library, and checks each history against the reference model.
 *
 * Each caller models a single-threaded process with its own map of a real region that has 16 slots.
 * Every field of a decision is compared, the counters must add up, and `verify` must find nothing.
 * If a scenario's callers ask for no decision, an unfenced read gives the time at the start of the
 * call. Half of the seeds use the permit cache for every key, with lists of two entries. */
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "concurrency/scheduler/check_history.h"
#include "concurrency/scheduler/exhaustive.h"
#include "concurrency/scheduler/print_history.h"
#include "concurrency/scheduler/random_scenario.h"
#include "concurrency/scheduler/random_schedule.h"
#include "concurrency/scheduler/scenarios.h"

#define USAGE                                                                                      \
    "usage: schedules list                     name the scenarios\n"                               \
    "       schedules explore COUNT [SCENARIO] run all, or COUNT, for each algorithm\n"            \
    "       schedules seeded COUNT [FIRST]     run random schedules from seeds\n"                  \
    "       schedules replay SEED              run one again, and print what happened"

#define SCHEDULES_PER_SCENARIO 32

/* Identifies the current schedule: NUMBER, or SCENARIO/ALGORITHM/NUMBER. */
static char seed[96];

static void report_crash(int number)
{
    static const char words[] = "crashed; see it again with: schedules replay ";

    if (write(STDERR_FILENO, words, sizeof words - 1) > 0 &&
        write(STDERR_FILENO, seed, strlen(seed)) > 0 && write(STDERR_FILENO, "\n", 1) > 0)
        signal(number, SIG_DFL);
    raise(number);
}

static const struct schedule *run_schedule(const struct scenario *scenario, chooser *choose,
                                           const int dies_at[CALLERS_MAX], bool is_shown)
{
    const struct run_result *result = fixture_run(choose, dies_at);
    const char *fault = find_fault(scenario, result);

    if (fault || is_shown)
        print_history(scenario, result);
    fflush(stdout);
    if (fault)
        errx(EXIT_FAILURE, "%s; see it again with: schedules replay %s", fault, seed);
    return &result->schedule;
}

static void run_seeds(uint64_t first, uint64_t count, bool is_shown)
{
    for (uint64_t number = first; number < first + count;) {
        struct scenario scenario = random_scenario(number / SCHEDULES_PER_SCENARIO);
        int dies_at[CALLERS_MAX];

        snprintf(seed, sizeof seed, "%" PRIu64, number);
        fixture_setup(&scenario);
        do {
            snprintf(seed, sizeof seed, "%" PRIu64, number);
            run_schedule(&scenario, random_chooser(number, dies_at), dies_at, is_shown);
        } while (++number % SCHEDULES_PER_SCENARIO != 0 && number < first + count);
        fixture_teardown();
    }
}

/* Explores with no caller killed, and then with the first caller killed at each of its writes.
 * Returns the number of complete schedules, which is at most `most`. */
static uint64_t explore(const struct named_scenario *named, size_t algorithm, uint64_t most,
                        bool shows_last)
{
    struct scenario scenario = scenario_for(named, algorithm);
    int dies_at[CALLERS_MAX];
    uint64_t count_run = 0;

    for (int caller = 0; caller < CALLERS_MAX; caller++)
        dies_at[caller] = NEVER_KILLED;
    fixture_setup(&scenario);
    for (bool goes_on = true; goes_on && count_run < most; dies_at[0]++) {
        chooser *choose = exhaustive_start();
        const struct schedule *schedule;

        goes_on = dies_at[0] == NEVER_KILLED && !named->never_kills;
        do {
            snprintf(seed, sizeof seed, "%s/%zu/%" PRIu64, named->name, algorithm, count_run);
            schedule =
                run_schedule(&scenario, choose, dies_at, shows_last && count_run + 1 == most);
            count_run += schedule->ending == ALL_DONE;
            goes_on |= has_caller(schedule->killed, 0);
        } while (count_run < most && exhaustive_advance(schedule));
    }
    fixture_teardown();
    return count_run;
}

/* A NULL `name` selects every scenario. */
static uint64_t explore_each(const char *name, uint64_t most)
{
    uint64_t total = 0;

    for (size_t i = 0; i < named_scenario_count; i++) {
        const struct named_scenario *named = &named_scenarios[i];

        FOR_ALGORITHMS (algorithm) {
            if ((name && strcmp(name, named->name) != 0) ||
                (named->needs_permits && !algorithms[algorithm]->permits))
                continue;

            uint64_t count_run = explore(named, algorithm, most, false);
            printf("%s/%zu: %s %" PRIu64 "\n", named->name, algorithm,
                   count_run < most ? "all" : "the first", count_run);
            total += count_run;
        }
    }
    return total;
}

static uint64_t number_from(const char *text)
{
    char *end;
    uint64_t number = strtoull(text, &end, 10);

    if (end == text || *end)
        errx(2, USAGE);
    return number;
}

static uint64_t replay(char *text)
{
    const char *name = strsep(&text, "/"), *algorithm = strsep(&text, "/");

    if (!algorithm) {
        run_seeds(number_from(name), 1, true);
        return 1;
    }
    for (size_t i = 0; text && i < named_scenario_count; i++) {
        if (strcmp(name, named_scenarios[i].name) == 0 && number_from(algorithm) < KEY_ALGORITHMS)
            return explore(&named_scenarios[i], number_from(algorithm), number_from(text) + 1,
                           true);
    }
    return 0;
}

int main(int argc, char **argv)
{
    uint64_t count_run = 0;

    signal(SIGSEGV, report_crash);
    signal(SIGBUS, report_crash);
    signal(SIGFPE, report_crash);
    signal(SIGABRT, report_crash);
    if (argc == 2 && strcmp(argv[1], "list") == 0) {
        for (size_t i = 0; i < named_scenario_count; i++)
            puts(named_scenarios[i].name);
        return EXIT_SUCCESS;
    }
    if ((argc == 3 || argc == 4) && strcmp(argv[1], "explore") == 0) {
        count_run = explore_each(argv[3], number_from(argv[2]));
    } else if (argc == 3 && strcmp(argv[1], "replay") == 0) {
        count_run = replay(argv[2]);
    } else if ((argc == 3 || argc == 4) && strcmp(argv[1], "seeded") == 0) {
        count_run = number_from(argv[2]);
        run_seeds(argc == 4 ? number_from(argv[3]) : 0, count_run, false);
    }
    if (count_run == 0)
        errx(2, USAGE);
    printf("%" PRIu64 " schedules passed\n", count_run);
    return EXIT_SUCCESS;
}
