/* simulation table HOSTS LIMIT   prints a Markdown table of results for a cluster of that size
 * simulation seeded COUNT        checks the admission bound on small random clusters with faults
 * simulation targets             checks the benchmark's targets on four simulated hosts
 */
#include <inttypes.h>
#include <stdio.h>

#include "cluster/simulation/simulator.h"
#include "support/standalone.h"

#define RUN_SECONDS 10

/* Does not divide the window, so the traffic moves at many different points of a window. */
#define STAY_NS (730 * NS_PER_MS)

static const uint32_t rows[] = {ALGORITHM_token_bucket, ALGORITHM_fixed_window,
                                ALGORITHM_sliding_counter};
static const char *const shape_names[] = {
    [EVEN] = "even", [SKEWED] = "90% on one host", [MOVING] = "moving"};

static double percent(uint64_t part, uint64_t whole)
{
    return 100 * (double)part / (double)whole;
}

struct load_results {
    struct result triple, half;
};

static struct load_results run_both_loads(struct scenario scenario)
{
    struct load_results both;

    scenario.seconds = RUN_SECONDS;
    scenario.stay_ns = STAY_NS;
    scenario.offered = 3 * scenario.limit;
    both.triple = simulate(&scenario);
    scenario.offered = scenario.limit / 2;
    both.half = simulate(&scenario);
    return both;
}

static void print_table(uint64_t hosts, uint64_t limit)
{
    puts("| algorithm | shape | at 3 ×: of the quota | overshoot | calls a check | at ½: denied | "
         "waited | calls a check |\n|---|---|--:|--:|--:|--:|--:|--:|");
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        for (enum shape shape = EVEN; shape <= MOVING; shape++) {
            struct load_results both =
                run_both_loads((struct scenario){rows[row], hosts, limit, .shape = shape});
            struct result triple = both.triple, half = both.half;

            printf("| %s | %s | %.1f%% | %" PRIu64 " | %.4f | %.3f%% | %.2f%% | %.4f |\n",
                   algorithms[rows[row]]->name, shape_names[shape],
                   percent(triple.admitted, triple.quota), triple.overshoot,
                   percent(triple.calls, triple.offered) / 100, percent(half.denied, half.offered),
                   percent(half.waited, half.offered), percent(half.calls, half.offered) / 100);
        }
    }
}

static void require_targets(void)
{
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        for (enum shape shape = EVEN; shape <= MOVING; shape++) {
            struct load_results both =
                run_both_loads((struct scenario){rows[row], 4, 10000, .shape = shape});

            REQUIRE(both.triple.overshoot == 0 &&
                    percent(both.triple.admitted, both.triple.quota) >= 97);
            REQUIRE(percent(both.half.denied, both.half.offered) < 0.1);
            REQUIRE(percent(both.triple.calls, both.triple.offered) < 1);
            REQUIRE(percent(both.half.calls, both.half.offered) < 1);
        }
    }
}

static void require_the_bound(uint64_t count)
{
    uint64_t overshot = 0;

    for (uint64_t number = 0; number < count; number++) {
        uint64_t seed = number << 32,
                 limit = 1 + random_below(&seed, 2U << random_below(&seed, 10));
        struct scenario scenario = {.algorithm = rows[number % COUNT_OF(rows)],
                                    .limit = limit,
                                    .seconds = 4,
                                    .seed = number};

        scenario.hosts = 1 + random_below(&seed, 8);
        scenario.overdraft = random_below(&seed, 8);
        scenario.lease = random_below(&seed, 2) ? 1 + random_below(&seed, 50) : 0;
        scenario.shape = (enum shape)random_below(&seed, COUNT_OF(shape_names));
        scenario.stay_ns = 1 + random_below(&seed, NS_PER_SECOND);
        scenario.offered = limit + random_below(&seed, 5000);
        scenario.fault_odds = random_below(&seed, 2) ? 3 + random_below(&seed, 30) : 0;

        uint64_t overshoot = simulate(&scenario).overshoot;
        if (overshoot > scenario.hosts * scenario.overdraft)
            errx(EXIT_FAILURE,
                 "seed %" PRIu64 ": %" PRIu64 " beyond the limit, of %" PRIu64 " allowed", number,
                 overshoot, scenario.hosts * scenario.overdraft);
        overshot += overshoot > 0;
    }
    REQUIRE(count < 100 || overshot > count / 10);
    printf("%" PRIu64 " clusters kept the bound\n", count);
}

static uint64_t number_at(char **argv, int index)
{
    uint64_t number = strtoull(argv[index], NULL, 10);

    if (number < 1 || number > 10 * MILLION)
        errx(2, "%s must be a number from 1 to 10000000", argv[index]);
    return number;
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "table") == 0)
        print_table(number_at(argv, 2), number_at(argv, 3));
    else if (argc == 3 && strcmp(argv[1], "seeded") == 0)
        require_the_bound(number_at(argv, 2));
    else if (argc == 2 && strcmp(argv[1], "targets") == 0)
        require_targets();
    else
        errx(2, "usage: simulation table HOSTS LIMIT | seeded COUNT | targets");
    return EXIT_SUCCESS;
}
