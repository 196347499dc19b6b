/* Warnings about routes that can never match, or that do not mean what they seem to. */
#include <string.h>

#include "support/criterion_helpers.h"

SUITE(route_warnings);

#define POLICY "[policy p]\nlimit = 2/h\nkeys = 16\n"

/* The only warning, or "" if there is none. */
static const char *warning_of(const ratemap *map)
{
    cr_expect_null(ratemap_warning_at(map, 1), "%s", ratemap_warning_at(map, 1));
    return ratemap_warning_at(map, 0) ? ratemap_warning_at(map, 0) : "";
}

static const char *after(const char *first, const char *second)
{
    return warning_of(open_text(POLICY "[route a]\napply = p\nmatch = %s\n"
                                       "[route b]\napply = p\nmatch = %s\n"
                                       "[http]\ntrusted_proxies = ::1\n",
                                first, second));
}

#define WHEN(value) "\nwhen = header:X-Plan " value

Test(route_warnings, a_route_is_shadowed_if_an_earlier_one_takes_all_its_requests)
{
    const char *const shadowed[][2] = {
        {"/*", "POST /login"},  {"/api/*", "/api"},       {"/api/*", "/api/v*"},
        {"/api*", "/apis/*"},   {"/a/{id}", "/a/new"},    {"/a/:x/*", "/a/{y}/b/*"},
        {"GET /a", "HEAD /a/"}, {"GET PUT /a", "PUT /a"}, {"ANY /a", "/a"},
        {"/a", "/a" WHEN("x")}, {"/{a}/*", "/b*"},        {"/a" WHEN("x"), "/a" WHEN("x")},
    };
    const char *const reachable[][2] = {
        {"POST /login", "/*"},  {"/api", "/api/*"},       {"/api/*", "/api*"},
        {"/a/new", "/a/{id}"},  {"/a/{id}", "/a/{id}/*"}, {"/a/{id}/*", "/a/*"},
        {"HEAD /a", "GET /a"},  {"PUT /a", "GET PUT /a"}, {"GET /a", "/a"},
        {"/a" WHEN("x"), "/a"}, {"/a/{id}", "/a/b*"},     {"/a" WHEN("x"), "/a" WHEN("y")},
    };

    for (size_t i = 0; i < COUNT_OF(shadowed); i++) {
        cr_expect(strstr(after(shadowed[i][0], shadowed[i][1]), "route b can never match"), "%zu",
                  i);
        cr_expect_str_empty(after(reachable[i][0], reachable[i][1]), "%zu", i);
    }
    cr_expect_str_eq(after("/*", "/a"),
                     "<text>:7: warning: route b can never match, because route a on line 4 takes "
                     "its requests first; move it above that route");
}

Test(route_warnings, several_routes_can_shadow_one_together)
{
    ratemap *map = open_text(POLICY "[route a]\nmatch = GET /*\napply = p\n"
                                    "[route b]\nmatch = PUT /*\napply = p\n"
                                    "[route c]\nmatch = GET PUT /c\napply = p\n");

    cr_expect(strstr(warning_of(map), "route c can never match"));
}

static const char *for_match(const char *match)
{
    return warning_of(open_text(POLICY "[route a]\napply = p\nmatch = %s\n", match));
}

Test(route_warnings, a_regular_expression_or_another_syntax_is_pointed_out)
{
    const char *const literal[] = {"/api/.*",     "/api.*",    "/a/.+",       "/(a|b)",
                                   "/a/[0-9]+",   "/login$",   "/a/\\d+",     "/a/<int:id>",
                                   "/a/{p:path}", "/a.{json}", "/a/:id.json", "/a/:rest*"};
    const char *const intended[] = {"/a/{id}/:b/*/c/*", "/odata/$batch", "/Items(1)", "/%2E*",
                                    "/v1/a:batch",      "/a+b",          "/login*",   "/%7Ba"};

    for (size_t i = 0; i < COUNT_OF(literal); i++)
        cr_expect(strstr(for_match(literal[i]), ":6: warning: match ") &&
                      strstr(for_match(literal[i]), "is not a regular expression"),
                  "%s", literal[i]);
    for (size_t i = 0; i < COUNT_OF(intended); i++)
        cr_expect_str_empty(for_match(intended[i]), "%s", intended[i]);
}

#define COMMENTED POLICY "[route a]\nmatch = /\napply = p by ip ; %s\n"

Test(route_warnings, a_policy_that_is_lost_in_a_comment_is_pointed_out)
{
    cr_expect(strstr(warning_of(open_text(COMMENTED, "total by all")),
                     "is a comment, so it is not applied"));
    cr_expect_str_empty(warning_of(open_text(COMMENTED, "limited by address")));
    cr_expect_str_empty(warning_of(open_text(COMMENTED, "strict")));
}

Test(route_warnings, an_unknown_method_is_pointed_out)
{
    cr_expect(strstr(for_match("GET PSOT /a"), "has the unknown method \"PSOT\""));
    cr_expect_str_empty(for_match("get PROPFIND Purge /a"));
}

Test(route_warnings, a_condition_needs_a_trusted_proxy)
{
    cr_expect(strstr(for_match("/a" WHEN("x")), "can never match, because `when`"));
}

Test(route_warnings, a_condition_on_a_name_that_servers_drop_is_pointed_out)
{
    cr_expect(strstr(after("/a", "/b\nwhen = header:X_Plan pro"), "route b may never match"));
}

Test(route_warnings, a_route_that_continues_or_has_narrower_conditions_shadows_nothing)
{
    const char *const shadowed[][2] = {
        {"*\nhost = *.a, b", "*\nhost = x.a, *.y.a, b"},
        {"*\nuser_agent = *bot*", "/a\nuser_agent = *googlebot/?*"},
        {"*\nuser_agent = *", "/a"},
        {"*\nfrom = 10.0.0.0/8, ::1", "*\nfrom = 10.1.0.0/16, ::1"},
    };
    const char *const reachable[][2] = {
        {"*\ncontinue = true", "/a"},
        {"*\nhost = a", "/a"},
        {"*\nhost = ?.a", "*\nhost = *.a"},
        {"*\nuser_agent = *googlebot*", "*\nuser_agent = *bot*"},
        {"*\nfrom = 10.0.0.0/16", "*\nfrom = 10.0.0.0/8"},
        {"*\nfrom = 10.0.0.0/8", "/a"},
    };

    for (size_t i = 0; i < COUNT_OF(shadowed); i++)
        cr_expect(strstr(after(shadowed[i][0], shadowed[i][1]), "route b can never match"), "%zu",
                  i);
    for (size_t i = 0; i < COUNT_OF(reachable); i++)
        cr_expect_str_empty(after(reachable[i][0], reachable[i][1]), "%zu", i);
    cr_expect(strstr(
        for_match("/login\n[route b]\nmatch = /LOGIN.json\napply = p\n[http]\nloose_paths = on"),
        "route b can never match"));
}

Test(route_warnings, a_setting_that_would_hardly_ever_apply_is_pointed_out)
{
    cr_expect(strstr(for_match("*\nuser_agent = Googlebot"), "write *Googlebot*"));
    cr_expect(strstr(for_match("*\nuser_agent = .*bot.*"), "is not a regular expression"));
    cr_expect(strstr(for_match("*\nfrom = none"), "`from` lists no client"));
    cr_expect(strstr(for_match("*\nexempt = file:/dev/null"), "lists no network"));
    cr_expect(strstr(for_match("*\n[http]\nclient_ip_header = X-Real-IP"), "is never read"));
    cr_expect(strstr(for_match("*\n[http]\ntrusted_proxies = none\nclient_ip_header = X-Real-IP"),
                     "is never read"));
    cr_expect(
        strstr(warning_of(open_text("[policy p]\nalgorithm = sliding-log\nlimit = 2/h\n[route a]\n"
                                    "match = *\napply = p\ncost = response-time")),
               "rounds each response time up"));
}
