#include "support/standalone.h"

#include <stdio.h>
#include <string.h>

struct policies_text every_algorithm(const char *region, int count, const char *period, int keys)
{
    struct policies_text all;

    snprintf(all.text, sizeof all.text, "[ratemap]\nregion = %s\n", region);
    FOR_ALGORITHMS (algorithm) {
        size_t used = strlen(all.text);
        snprintf(all.text + used, sizeof all.text - used, "[policy p%zu]\n%skeys = %d\n", algorithm,
                 algorithm_settings(algorithm, count, period).text, keys);
    }
    return all;
}

ratemap *must_open(const char *text)
{
    ratemap_error error;
    ratemap *map = ratemap_open_text(text, &error);

    if (!map)
        errx(EXIT_FAILURE, "%s", error.message);
    return map;
}

void must_apply(ratemap *map, const char *text)
{
    ratemap_error error;

    if (ratemap_apply_text(map, text, &error) != RATEMAP_OK)
        errx(EXIT_FAILURE, "%s", error.message);
}

static void print_fault(const ratemap_fault *fault, void *unused)
{
    (void)unused;
    warnx("%s: %s", fault->policy, fault->summary);
}

void must_verify(ratemap *map)
{
    ratemap_error error;

    if (ratemap_verify(map, print_fault, NULL, &error) != RATEMAP_OK)
        errx(EXIT_FAILURE, "%s", error.message);
}

int used_by(ratemap_policy *policy, uint64_t key)
{
    ratemap_decision decision;

    REQUIRE(ratemap_peek(policy, &key, sizeof key, 0, &decision) == RATEMAP_OK);
    return (int)(decision.limit - decision.remaining + decision.debt + 0.5);
}

int count_argument(int argc, char **argv, int usual)
{
    char *end = NULL;
    long count = argc == 2 ? strtol(argv[1], &end, 10) : usual;

    if (argc > 2 || (end && *end) || count < 1 || count > INT32_MAX)
        errx(2, "usage: %s [COUNT]", argv[0]);
    return (int)count;
}
