/* simulation table HOSTS LIMIT   prints how a cluster of that size fares, as Markdown
 * simulation seeded COUNT        requires the bound of small random clusters that suffer faults
 * simulation targets             requires the benchmark's targets of four simulated hosts
 */
#include <inttypes.h>
#include <stdio.h>

#include "cluster/simulation/simulator.h"
#include "support/plain.h"

#define RUN_SECONDS 10

/* Not a divisor of the window, so that moves fall at every point of one. */
#define STAY_NS (730 * NS_PER_MS)

static const uint32_t rows[] = {ALGORITHM_token_bucket, ALGORITHM_fixed_window,
                                ALGORITHM_sliding_counter};
static const char *const shape_names[] = {
    [EVEN] = "even", [SKEWED] = "90% on one host", [MOVING] = "moving"};

static double percent(uint64_t part, uint64_t whole)
{
    return 100 * (double)part / (double)whole;
}

struct outcome_of_loads {
    struct result triple, half;
};

static struct outcome_of_loads try_loads(struct setting setting)
{
    struct outcome_of_loads both;

    setting.seconds = RUN_SECONDS;
    setting.stay_ns = STAY_NS;
    setting.offered = 3 * setting.limit;
    both.triple = simulate(&setting);
    setting.offered = setting.limit / 2;
    both.half = simulate(&setting);
    return both;
}

static void print_table(uint64_t hosts, uint64_t limit)
{
    puts("| algorithm | shape | at 3 ×: of the quota | overshoot | calls a check | at ½: denied | "
         "waited | calls a check |\n|---|---|--:|--:|--:|--:|--:|--:|");
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        for (enum shape shape = EVEN; shape <= MOVING; shape++) {
            struct outcome_of_loads both =
                try_loads((struct setting){rows[row], hosts, limit, .shape = shape});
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
            struct outcome_of_loads both =
                try_loads((struct setting){rows[row], 4, 10000, .shape = shape});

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
        struct setting setting = {.algorithm = rows[number % COUNT_OF(rows)],
                                  .limit = limit,
                                  .seconds = 4,
                                  .seed = number};

        setting.hosts = 1 + random_below(&seed, 8);
        setting.overdraft = random_below(&seed, 8);
        setting.lease = random_below(&seed, 2) ? 1 + random_below(&seed, 50) : 0;
        setting.shape = (enum shape)random_below(&seed, COUNT_OF(shape_names));
        setting.stay_ns = 1 + random_below(&seed, NS_PER_SECOND);
        setting.offered = limit + random_below(&seed, 5000);
        setting.fault_odds = random_below(&seed, 2) ? 3 + random_below(&seed, 30) : 0;

        uint64_t overshoot = simulate(&setting).overshoot;
        if (overshoot > setting.hosts * setting.overdraft)
            errx(EXIT_FAILURE,
                 "seed %" PRIu64 ": %" PRIu64 " beyond the limit, of %" PRIu64 " allowed", number,
                 overshoot, setting.hosts * setting.overdraft);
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
