/* A path that servers read in different ways is charged under the route of every reading. */
#include <stdio.h>
#include <string.h>

#include "http/readings.h"
#include "support/criterion_helpers.h"
#include "support/http_request.h"

SUITE(route_readings);

#define POLICIES "[policy p]\nlimit = 100/d\nkeys = 16\n[policy q]\nlimit = 100/d\nkeys = 16\n"

/* What a request for `target` is charged, such as "p=1 q=2". */
static const char *charges(ratemap *map, const char *target)
{
    static char text[64];
    double used[2];

    cr_assert_eq(check_request(map, REQUEST(.target = target), NULL), RATEMAP_OK, "%s", target);
    for (size_t i = 0; i < 2; i++) {
        ratemap_policy *policy = ratemap_policy_at(map, i);
        ratemap_decision decision;

        ratemap_peek(policy, "all", 3, 1, &decision);
        ratemap_reset(policy, "all", 3);
        used[i] = 100 - decision.remaining;
    }
    snprintf(text, sizeof text, "p=%.0f q=%.0f", used[0], used[1]);
    return text;
}

static void expect_charges(ratemap *map, const char *targets, const char *expected)
{
    char *copy = strdup(targets), *rest = copy;

    for (const char *target; (target = strsep(&rest, " "));)
        cr_expect_str_eq(charges(map, target), expected, "%s: %s", target, charges(map, target));
    free(copy);
}

static ratemap_http_stats http_stats(ratemap *map)
{
    ratemap_http_stats stats = {.size = sizeof stats};

    cr_assert_eq(ratemap_region_http_stats(map, &stats), RATEMAP_OK);
    return stats;
}

Test(route_readings, each_readings_route_is_charged_and_the_request_is_counted_once)
{
    ratemap *map = open_text(POLICIES "[route a]\nmatch = /a/*\napply = p by all\n"
                                      "[route b]\nmatch = /b/*\napply = q by all\ncost = 2");
    ratemap_route_info info = {.size = sizeof info};

    expect_charges(map, "/b/../a /a/%2e%2e/b /a/x%2F..%2F..%2Fb", "p=1 q=2");
    expect_charges(map, "/a/./x//y /%61/%2F /a/x%3Fy", "p=1 q=0");
    expect_charges(map, "/c /c/../d", "p=0 q=0");
    cr_expect(http_stats(map).ambiguous_paths == 3 && http_stats(map).unmatched == 2);
    ratemap_route_describe(ratemap_route_at(map, 0), &info);
    cr_expect_eq(info.allowed, 6);
}

Test(route_readings, a_key_that_several_readings_charge_pays_the_highest_cost_once)
{
    ratemap *map = open_text(POLICIES "[route a]\nmatch = /a/*\napply = p by all\ncost = 3\n"
                                      "[route b]\nmatch = /b/*\napply = p by all\ncost = 5");

    expect_charges(map, "/a/../b /b/../a", "p=5 q=0");
}

Test(route_readings, no_spelling_gains_an_exemption)
{
    ratemap *map = open_text(POLICIES "[route static]\nmatch = /static/*\napply = none\n"
                                      "[route office]\nmatch = /office\napply = q by all\n"
                                      "exempt = 192.0.2.7\n"
                                      "[route rest]\nmatch = /*\napply = p by all");

    expect_charges(map, "/static/a /static/caf%C3%A9 /static/a%20b /static/.a /office", "p=0 q=0");
    expect_charges(map,
                   "/static/../login /static/%2e%2e/login /static/..%2Flogin /static/..\\login "
                   "/static/..;/login /static/%252e%252e/login /login/../static/a /static%2Fa "
                   "//static/login /login/../office /office#x /index.php/static/a",
                   "p=1 q=0");
    cr_expect_str_eq(route_for(map, REQUEST(.target = "/static/../login")), "rest");
}

Test(route_readings, a_scripts_alias_adds_only_an_earlier_route)
{
    ratemap *map = open_text(POLICIES "[route dav]\nmatch = /remote.php/dav/*\napply = none\n"
                                      "[route login]\nmatch = /login\napply = q by all\n"
                                      "[route script]\nmatch = /login.php\napply = q by all\n"
                                      "[route rest]\nmatch = /*\napply = p by all");

    expect_charges(map, "/remote.php/dav/a", "p=0 q=0");
    expect_charges(map, "/index.php/a /remote.php/login /login.phpx/a", "p=1 q=0");
    expect_charges(map, "/index.php/login /login.php/a /login.php/a.php/b", "p=1 q=1");
}

Test(route_readings, under_a_mount_the_whole_path_goes_first_and_then_the_rest)
{
    ratemap *map = open_text(POLICIES "[route login]\nmatch = /login\napply = p by path\n"
                                      "[route api]\nmatch = /api/*\napply = p\n"
                                      "[route shop.api]\nmatch = /shop/api/*\napply = p\n"
                                      "[route rest]\nmatch = /*\napply = none");
    const char *const rows[][2] = {{"/shop/login", "login"}, {"/shop/api/a", "shop.api"},
                                   {"/shop/a", "rest"},      {"/shop", "rest"},
                                   {"/shoplogin", "rest"},   {"/shop/a/../login", "login"}};

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_str_eq(route_for(map, REQUEST(.target = rows[i][0], .mount = "/shop")),
                         rows[i][1]);
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/shop/login", .mount = "/shop")),
                     "/shop/login");
    cr_expect_str_eq(route_for(map, REQUEST(.target = "/shop/login")), "rest");
}

Test(route_readings, a_second_target_is_charged_too_with_the_first_ones_query)
{
    ratemap *map = open_text(POLICIES "[route a]\nmatch = /a\napply = p by query:x\n"
                                      "[route b]\nmatch = /b\napply = q by query:y");

    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/a?x=1&y=2", .other_target = "/b")), "1 2");
}

Test(route_readings, a_request_of_the_size_of_release_1_0_has_no_mount)
{
    static ratemap_match match;
    ratemap *map = open_text(POLICIES "[route a]\nmatch = /a\napply = p");
    ratemap_http_request request = request_of(&REQUEST(.target = "/m/%61", .mount = "/m"));

    cr_expect(ratemap_route_match(map, &request, &match) == RATEMAP_OK && match.route);
    request.size = offsetof(ratemap_http_request, mount);
    cr_expect(ratemap_route_match(map, &request, &match) == RATEMAP_OK && !match.route);
}

Test(route_readings, keys_come_from_every_reading)
{
    ratemap *map = open_text(POLICIES "[route q]\nmatch = /q\napply = p by query:user\n"
                                      "[route rest]\nmatch = /*\napply = p by path");

    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/a/.//b/")), "/a/b");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/x%2Fy/../a")), "/a /x/a");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/q?a=#&user=kim")), "192.0.2.7 kim");
}

Test(route_readings, a_path_with_too_many_readings_is_refused)
{
    static char target[70000];
    ratemap *map = open_text(POLICIES "[route a]\nmatch = /*\napply = p");
    const char *image = "/fit/300x200/https://a.example/b%2Fc%2520d.png%3Fv=1?w=2";

    cr_expect_str_eq(keys_for(map, REQUEST(.target = image)), "192.0.2.7");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "//a\\\tb//./%2e/%2F/%252F/..;/%00%20#x")),
                     "refused");

    memset(target, 'a', sizeof target - 1);
    target[0] = '/';
    cr_expect_str_eq(keys_for(map, REQUEST(.target = target)), "192.0.2.7");
    target[1] = '%';
    cr_expect_str_eq(keys_for(map, REQUEST(.target = target)), "refused");
    cr_expect_str_eq(keys_for(open_text(POLICIES), REQUEST(.target = target)), "");
}

Test(route_readings, the_fast_path_takes_only_targets_with_one_reading)
{
    static const char *const pieces[] = {"/", "/",  "/", "a",   "b",  ".",    "..", "?",
                                         "#", "\\", ";", "%2F", "\t", ".php", ":",  " "};
    static char space[1 << 16];
    uint64_t seed = 1;
    size_t plain = 0;

    for (int round = 0; round < 50000; round++) {
        char target[64] = "", *end = target;
        struct readings readings;
        struct span path, query;

        for (uint64_t left = random_below(&seed, 8); left > 0; left--)
            end = stpcpy(end, pieces[random_below(&seed, COUNT_OF(pieces))]);
        if (!target_is_plain(span_of(target), &path, &query))
            continue;
        plain++;
        cr_assert(readings_find(span_of(target), false, space, sizeof space, &readings) &&
                      readings.count == 1 && queries_of(span_of(target)).count == 1 &&
                      span_equals(path, readings.paths[0]) &&
                      span_equals(query, queries_of(span_of(target)).list[0]),
                  "%s", target);
    }
    cr_expect_gt(plain, 1000);
}
