/* The index of patterns must offer every pattern that matches a path, and few others. */
#include "config/pattern_index.h"

#include <stdio.h>
#include <string.h>

#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/http_request.h"

SUITE(pattern_index);

static char text[100000];

static char *add_route(char *end, size_t number, const char *pattern)
{
    return end + sprintf(end, "[route r%zu]\nmatch = %s\napply = p by all\n", number, pattern);
}

static ratemap *open_routes(void)
{
    return open_text("[policy p]\nlimit = 1/s\nkeys = 1\n%s", text);
}

/* Returns the number of candidates, and marks them. */
static size_t search(const struct routing *routing, struct span path, bool is_offered[ROUTES_MAX])
{
    struct index_search search;
    size_t count = 0;

    memset(is_offered, 0, ROUTES_MAX);
    index_search_start(&search, &routing->index, path);
    for (const struct index_node *node; (node = index_search_next(&search));) {
        for (size_t i = 0; i < node->number_count; i++, count++)
            is_offered[routing->index.numbers[node->first_number + i]] = true;
    }
    return count;
}

/* A long pattern is mostly placeholders, so that it has more than are indexed, and still matches.
 */
static char *random_path(uint64_t *seed, char *out, uint64_t longest, bool is_pattern)
{
    static const char *const segments[] = {"/a",    "/ab",  "/b",   "/a%00",
                                           "/%00b", "/%FF", "/{x}", "/:y"};

    for (uint64_t count = 1 + random_below(seed, longest); count > 0; count--) {
        bool is_usual = longest > INDEXED_PLACEHOLDERS_MAX && random_below(seed, 8) > 0;
        const char *usual = is_pattern && count % 7 ? "/{x}" : "/a";

        out = stpcpy(out, is_usual ? usual : segments[random_below(seed, COUNT_OF(segments))]);
    }
    return out;
}

Test(pattern_index, every_pattern_that_matches_a_random_path_is_offered)
{
    static const char *const endings[] = {"", "", "*", "/*"};
    uint64_t seed = 0, matches = 0;
    bool is_offered[ROUTES_MAX];
    char path[256];

    for (uint64_t file = 0; file < 40; file++) {
        uint64_t longest = file % 2 ? 4 : 14;
        char *end = text;

        for (size_t i = 0; i <= file * 3; i++) {
            stpcpy(random_path(&seed, path, longest, true), endings[random_below(&seed, 4)]);
            end = add_route(end, i, path);
        }

        const struct routing *routing = &open_routes()->region_view->routing;
        for (int i = 0; i < 500; i++) {
            struct span raw = {path, (size_t)(random_path(&seed, path, longest, false) - path)};
            struct span decoded = {path, path_decode(raw, path)};

            search(routing, decoded, is_offered);
            for (size_t k = 0; k < routing->count; k++) {
                bool is_match = pattern_matches_path(&routing->routes[k].route.pattern, decoded);

                matches += is_match;
                if (is_match && !is_offered[k])
                    cr_assert_fail("file %d, path %d, route %zu", (int)file, i, k);
            }
        }
    }
    cr_expect_gt(matches, 20000);
}

Test(pattern_index, one_of_a_thousand_patterns_is_offered)
{
    static const char *const shapes[] = {"/api/v1/t%03zu/42", "/api/{v}/t%03zu/{id}",
                                         "/api/v1/t%03zu*", "/{a}/{b}/t%03zu/*"};
    bool is_offered[ROUTES_MAX];
    char pattern[64];

    for (size_t shape = 0; shape < COUNT_OF(shapes); shape++) {
        char *end = text;

        for (size_t i = 0; i < 1000; i++) {
            const char *number = strstr(shapes[shape], "%03zu");

            sprintf(pattern, "%.*s%03zu%s", (int)(number - shapes[shape]), shapes[shape], i,
                    number + 5);
            end = add_route(end, i, pattern);
        }
        cr_expect_eq(
            search(&open_routes()->region_view->routing, span_of("/api/v1/t987/42"), is_offered),
            1);
        cr_expect(is_offered[987]);
    }
}

Test(pattern_index, the_first_route_in_the_file_wins_wherever_it_is_in_the_index)
{
    static const char *const patterns[] = {"/*", "/a*", "/a/*", "/{x}/b", "/a/{y}", "/a/b", "/a/b"};

    for (size_t first = 0; first < COUNT_OF(patterns); first++) {
        char *end = add_route(text, 99, "POST /a/b");

        for (size_t i = 0; i < COUNT_OF(patterns); i++)
            end = add_route(end, i, patterns[(first + i) % COUNT_OF(patterns)]);
        cr_expect_str_eq(route_for(open_routes(), REQUEST(.method = "GET", .target = "/a/b")),
                         "r0");
    }
}
