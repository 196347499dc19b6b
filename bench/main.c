/* What a check costs, beside the floor. Each round times the floor and then the check, so a ratio
 * compares neighbours in time; the median round is shown.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "subject.h"

#define ROUNDS 5

/* Limits high enough to admit every check. A log cannot hold that many, so it has a short window,
 * and on one key it may deny some; the table shows how many. */
static const struct contender {
    const char *name;
    const char *settings;
    const char *settings_for_one_key; /* if other, and then denials are expected */
} contenders[] = {
    {"token-bucket", "limit = 1000000000/d", NULL},
    {"leaky-bucket", "algorithm = leaky-bucket\nlimit = 1000000000/d", NULL},
    {"fixed-window", "algorithm = fixed-window\nlimit = 1000000000/d", NULL},
    {"fixed, first-request", "algorithm = fixed-window\nalign = first-request\nlimit = 16000000/h",
     NULL},
    {"sliding-log", "algorithm = sliding-log\nlimit = 16/1ms",
     "algorithm = sliding-log\nlimit = 16000/1ms"},
    {"sliding-counter", "algorithm = sliding-counter\nlimit = 16000000/h", NULL},
};

static const uint32_t key_counts[] = {1, 10000, 1000000};

struct series {
    double ns[ROUNDS];
    double ratio[ROUNDS];
};

static int compare_doubles(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double median(double values[ROUNDS])
{
    qsort(values, ROUNDS, sizeof *values, compare_doubles);
    return values[ROUNDS / 2];
}

static void measure(const struct contender *contender, const struct traffic *traffic)
{
    bool may_deny = contender->settings_for_one_key && traffic->distinct == 1;
    struct subject subject =
        subject_open(may_deny ? contender->settings_for_one_key : contender->settings, traffic);
    struct series series[2];
    double floors[ROUNDS];
    uint64_t admitted = 0, checks = UINT64_C(2) * ROUNDS * CHECKS_PER_ROUND;

    for (int i = 0; i < ROUNDS; i++) {
        floors[i] = floor_run();
        for (int with_decision = 0; with_decision <= 1; with_decision++) {
            struct round round = subject_run(&subject, with_decision ? FULL_DECISION : NO_DECISION);
            series[with_decision].ns[i] = round.ns_per_check;
            series[with_decision].ratio[i] = round.ns_per_check / floors[i];
            admitted += round.admitted;
        }
    }
    ratemap_close(subject.map);

    if (admitted != checks && !may_deny)
        errx(EXIT_FAILURE, "%s denied checks that were within its limit", contender->name);
    printf("%-21s %8u %8.1f %9.1f %6.2fx %12.1f %6.2fx %8.1f%%\n", contender->name,
           traffic->distinct, median(floors), median(series[0].ns), median(series[0].ratio),
           median(series[1].ns), median(series[1].ratio), 100 * (double)admitted / (double)checks);
    fflush(stdout);
}

static void print_case(const char *name, struct series *series)
{
    printf("%-48s %9.1f %7.2fx\n", name, median(series->ns), median(series->ratio));
    fflush(stdout);
}

static void measure_one(const char *name, const struct subject *subject, enum usage usage,
                        uint64_t admitted)
{
    struct series series;

    for (int i = 0; i < ROUNDS; i++) {
        double floor = floor_run();
        struct round round = subject_run(subject, usage);
        if (round.admitted != admitted)
            errx(EXIT_FAILURE, "%s: the wrong number was admitted", name);
        series.ns[i] = round.ns_per_check;
        series.ratio[i] = round.ns_per_check / floor;
    }
    print_case(name, &series);
}

static void measure_one_key_cases(void)
{
    struct traffic traffic = traffic_make(1);
    struct subject subject = subject_open("limit = 1/d", &traffic);

    measure_one("a denial, with the key's name recorded", &subject, NO_DECISION, 0);
    ratemap_close(subject.map);

    subject = subject_open("algorithm = concurrency\nlimit = 2000\nhold = 1h", &traffic);
    for (int held = 0, wanted = 0; wanted <= 1000; wanted = wanted ? wanted * 10 : 10) {
        char name[64];
        for (; held < wanted; held++)
            ratemap_check(subject.policy, traffic.keys[0], KEY_BYTES, 1, NULL);
        snprintf(name, sizeof name, "a permit taken and released, %d others held", held);
        measure_one(name, &subject, CHECK_AND_RELEASE, CHECKS_PER_ROUND);
    }
    ratemap_close(subject.map);
    free(traffic.keys);
}

static void measure_upkeep(void)
{
    struct traffic traffic = traffic_make(CHECKS_PER_ROUND);
    struct subject subject = subject_open("limit = 1/d", &traffic);
    struct series moves, counts;

    for (int i = 0; i < ROUNDS; i++) {
        double floor = floor_run();
        moves.ns[i] = subject_apply(&subject, i % 2 ? "limit = 1/d" : "limit = 2/d");
        counts.ns[i] = subject_count_keys(&subject);
        moves.ratio[i] = moves.ns[i] / floor;
        counts.ratio[i] = counts.ns[i] / floor;
    }
    print_case("apply, for each of 1M live keys", &moves);
    print_case("stats, for each of 1M live keys", &counts);
    ratemap_close(subject.map);
    free(traffic.keys);
}

int main(int argc, char **argv)
{
    bool quick = argc == 2 && strcmp(argv[1], "--quick") == 0;
    size_t contender_count = quick ? 1 : sizeof contenders / sizeof *contenders;
    size_t size_count = quick ? 1 : sizeof key_counts / sizeof *key_counts;

    if (argc > 1 && !quick)
        errx(2, "usage: ratemap-bench [--quick]");

    printf("ns per check, and as a multiple of the floor (clock_gettime + one 8-byte swap)\n");
    printf("%-21s %8s %8s %17s %20s %9s\n", "algorithm", "keys", "floor", "no decision",
           "full decision", "admitted");
    for (size_t size = 0; size < size_count; size++) {
        struct traffic traffic = traffic_make(key_counts[size]);
        for (size_t i = 0; i < contender_count; i++)
            measure(&contenders[i], &traffic);
        free(traffic.keys);
    }
    if (!quick) {
        putchar('\n');
        measure_one_key_cases();
        measure_upkeep();
    }
    return EXIT_SUCCESS;
}
