/* Routes in the policy file, and changes to them. */
#include <stdio.h>
#include <string.h>

#include "handle/map.h"
#include "region/catalog_routes.h"
#include "support/criterion_helpers.h"
#include "support/http_request.h"

SUITE(route_file);

#define POLICY "[policy p]\nlimit = 2/h\nkeys = 16\n"
#define ROUTE  "[route r]\n"
#define VALID  ROUTE "match = /\napply = p\n"

static ratemap_route_info describe(const ratemap_route *route)
{
    ratemap_route_info info = {.size = sizeof info};

    cr_assert_eq(ratemap_route_describe(route, &info), RATEMAP_OK);
    return info;
}

Test(route_file, a_description_says_whether_the_route_has_a_when)
{
    ratemap *map = open_text(POLICY ROUTE "match = /\nwhen = header:X-Plan pro\napply = p\n"
                                          "[route s]\nmatch = /\napply = p\n");

    cr_expect(describe(ratemap_route_at(map, 0)).has_when);
    cr_expect_not(describe(ratemap_route_at(map, 1)).has_when);
}

Test(route_file, a_bad_route_is_refused_with_its_line_and_a_remedy)
{
    const char *const rows[][2] = {
        {"[route a b]\nmatch = /\napply = p", ":4: \"a b\" is not a route name"},
        {ROUTE "apply = p", ":4: this route has no match; add"},
        {ROUTE "match = /", ":4: this route has no apply; add"},
        {ROUTE "match = /\napply = p\n" ROUTE, ":7: route r is already defined on line 4"},
        {ROUTE "limit = 1/s", ":5: unknown key \"limit\"; this section takes match, host"},
        {ROUTE "apply = p\nmatch = api", ":6: match \"api\" must end with a path that starts"},
        {ROUTE "apply = p\nmatch = /a /b", "has more than one path"},
        {ROUTE "apply = p\nmatch = G=T /", "has a bad method"},
        {ROUTE "apply = p\nmatch = /a/*.php", "may have * only at its end or as a whole segment"},
        {ROUTE "apply = p\nmatch = /a*/b", "may have * only at its end"},
        {ROUTE "apply = p\nmatch = /a/**", "may have * only at its end"},
        {ROUTE "apply = p\nmatch = /a?b=c", "has a query or a fragment"},
        {ROUTE "match = /\napply = q by ip", ":6: there is no policy q; add [policy q]"},
        {ROUTE "match = /\napply = p per ip", "\"p per ip\" is not POLICY by KEY"},
        {ROUTE "match = /\napply = p by ip,", "is not POLICY by KEY"},
        {ROUTE "match = /\napply = p by", "has an unknown key; write ip, ip/24"},
        {ROUTE "match = /\napply = p by header:", "has an unknown key"},
        {ROUTE "match = /\napply = p by ip:a", "has an unknown key"},
        {ROUTE "match = /\napply = p by ip+ip+ip+ip+ip+ip+ip+ip+ip", "the maximum is 8"},
        {ROUTE "match = /\napply = p,p,p,p,p,p,p,p,p,p,p,p,p,p,p,p,p", "the maximum is 16"},
        {ROUTE "match = /\napply = p\ncost = -1", ":7: cost \"-1\" is not a plain number"},
        {ROUTE "match = /\napply = p\nwhen = header:A", "must be a header and its value"},
        {ROUTE "match = /\napply = p\nwhen = cookie:a b", "must be a header and its value"},
        {ROUTE "match = /\napply = p\nwhen = header:A \x1b", "printable ASCII"},
        {ROUTE "match = /\napply = p\nexempt = ::1, 10.0.0/8", "\"10.0.0/8\" is not an IP address"},
        {"[http]\ntrusted_proxies = 10.0.0.0/33", ":5: trusted_proxies \"10.0.0.0/33\" is not"},
        {"[http]\ntrusted_proxies = ::ffff:0:0/95", "is not an IP address or CIDR range"},
        {"[http]\ntrusted_proxies = localhost", "is not an IP address or CIDR range"},
        {"[http]\ntrusted_proxies = ,", "has no address"},
        {VALID "host = https://a.example", ":7: host on this line is not a host glob"},
        {VALID "host = a.example:80", "is not a host glob"},
        {VALID "host = .example", "is not a host glob"},
        {VALID "host = ,", "has no glob"},
        {VALID "user_agent = *a*, *[Bb]ot*", ":7: user_agent \"*[Bb]ot*\" is not a glob"},
        {VALID "user_agent = bot|spider", "is not a glob"},
        {VALID "user_agent = *b\xc3\xb6t*", "not printable ASCII"},
        {VALID "from = office", "is not an IP address"},
        {VALID "continue = maybe", ":7: continue \"maybe\""},
        {VALID "charge_on = 404 40", ":7: charge_on \"40\" is not an HTTP status"},
        {VALID "charge_on = 6xx", "is not an HTTP status"},
        {VALID "charge_on = ,", "is not an HTTP status"},
        {VALID "refund_on = 099", "is not an HTTP status"},
        {VALID "refund_on = 600", "is not an HTTP status"},
        {VALID "charge_on = 404\nrefund_on = 302", ":8: a route cannot have both"},
        {VALID "cost = response-time\nrefund_on = 302", "refund_on needs a fixed cost"},
        {VALID "cost = response-size", "must be a number, response-time or response-header:NAME"},
        {VALID "cost = response-header:", "must be a number"},
        {VALID "when = lower(header:a) b", "must be a header and its value"},
        {ROUTE "match = /{id}\napply = p by param:ID", "match has no segment {ID}"},
        {ROUTE "match = /\napply = p by ip/33", "has an unknown key"},
        {ROUTE "match = /\napply = p by ip/0", "has an unknown key"},
        {ROUTE "match = /\napply = p by ip/24/129", "has an unknown key"},
        {ROUTE "match = /\napply = p by json:a..b", "has an unknown key"},
        {ROUTE "match = /\napply = p by lower(host+path)", "has an unknown key"},
        {"[policy c]\nalgorithm = concurrency\nlimit = 1\n" ROUTE
         "match = /\napply = c\ncharge_on = 404",
         "policy c counts requests in flight"},
        {"[route a]\nmatch = *\napply = p,p,p,p,p,p,p,p,p,p,p,p,p,p,p,p\ncontinue = true\n" VALID,
         ":10: with the earlier routes that continue, a request would have 17 limits"},
        {"[http]\nclient_ip_header = A, B", "must be the name of one header"},
        {"[http]\nbody = xml", ":5: body \"xml\""},
        {"[http]\ncors = app.example", "is not an origin"},
        {"[http]\ncors = https://app.example/a", "is not an origin"},
        {"[http]\ncors = https://*.example", "is not an origin"},
        {"[http]\ncors = ,", "is not an origin"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        ratemap_error error;
        char text[256];

        snprintf(text, sizeof text, POLICY "%s", rows[i][0]);
        cr_expect_null(ratemap_open_text(text, &error), "%s", rows[i][0]);
        cr_expect(error.code == RATEMAP_ERR_CONFIG && strstr(error.message, rows[i][1]), "%s",
                  error.message);
    }
}

Test(route_file, the_documented_maximums_are_accepted_and_larger_values_are_refused)
{
    static char text[1 << 16] = POLICY;
    char *end = text + strlen(text);
    ratemap_error error;

    for (int i = 0; i < 1024; i++)
        end += sprintf(end, "[route r%d]\nmatch = /%d\napply = p\n", i, i);

    ratemap *map = ratemap_open_text(text, &error);
    cr_assert(map, "%s", error.message);
    cr_expect_str_eq(route_for(map, REQUEST(.target = "/1023")), "r1023");
    ratemap_close(map);
    stpcpy(end, ROUTE);
    cr_expect_null(ratemap_open_text(text, &error));
    cr_expect(strstr(error.message, "too many routes; the maximum is 1024"));

    ratemap *longest = open_text(POLICY ROUTE "apply = p\nmatch = /%01023d", 0);
    cr_expect(strstr(describe(ratemap_route_at(longest, 0)).summary, "000..."));
    sprintf(text, POLICY ROUTE "apply = p\nmatch = /%01024d", 0);
    cr_expect_null(ratemap_open_text(text, &error));
    cr_expect(strstr(error.message, "at most 1024 bytes"));
}

Test(route_file, spacing_and_letter_case_are_no_change)
{
    ratemap *map = open_text(POLICY "[http]\ntrusted_proxies = 10.0.0.0/8, ::1\n" ROUTE
                                    "match = GET POST /a/*\nwhen = header:X-Plan a b\n"
                                    "apply = p by ip+header:K, p by all\ncost = 0.5\n"
                                    "exempt = 192.0.2.0/24");

    cr_expect_str_eq(describe(ratemap_route_at(map, 0)).summary,
                     "match GET POST /a/*; when header:x-plan \"a b\"; "
                     "apply p by ip+header:k, p by all; cost 0.5; exempt 192.0.2.0/24");
    cr_assert_eq(
        ratemap_apply_text(map,
                           "\xef\xbb\xbf[ ROUTE  r ] ; first\r\n\r\n\tExempt=192.0.2.1/24\r\n"
                           "MATCH = \"get,post\t//a/*\"\r\nwhen=Header : x-plan  'a b'\r\n"
                           "apply=p  BY IP + header : k ,p\xc2\xa0"
                           "by ALL # all\r\ncost=0.50\r\n"
                           "[http]\r\ntrusted_proxies=0::1 10.1.0.0/16,10.0.0.0/8\r\n" POLICY,
                           NULL),
        RATEMAP_OK);
    cr_expect_not(ratemap_differs(map));
}

Test(route_file, every_setting_has_a_normal_form)
{
    ratemap *map = open_text(
        POLICY ROUTE "continue = ON\nfrom = 10.0.0.1/32\ncharge_on = 410,5XX 404 503\n"
                     "cost = Response-Header: X-N\nuser_agent = '*Bot*' ,-\nmatch = /{id}\n"
                     "host = A.example. *.b\napply = p by LOWER( form:Log )+IP/24/48+param:id");

    cr_expect_str_eq(
        describe(ratemap_route_at(map, 0)).summary,
        "match /{id}; host a.example, *.b; user_agent *bot*, -; apply p by "
        "lower(form:Log)+ip/24/48+param:id; cost response-header:x-n; charge_on 404 410 "
        "5xx; continue true; from 10.0.0.1");
}

/* Release 1.0 would ignore them, so it must refuse the region while they are set. */
Test(route_file, the_options_of_http_are_stored_only_while_they_are_set)
{
    ratemap *map = open_text(POLICY "[http]\nbody = text\nclient_ip_header = X-Forwarded-For");

    cr_expect_not(map->region_view->revision.catalog->needs_extensions);
    cr_assert_eq(ratemap_apply_text(map, POLICY "[http]\nloose_paths = true", NULL), RATEMAP_OK);
    cr_expect(ratemap_differs(map) && map->region_view->revision.catalog->needs_extensions);
    cr_assert_eq(ratemap_apply_text(map, POLICY, NULL), RATEMAP_OK);
    cr_expect_not(ratemap_differs(map) || map->region_view->revision.catalog->needs_extensions);
}

/* Otherwise processes of the two releases would replace each other's routes at every open. */
Test(route_file, placeholders_and_any_are_stored_as_release_1_0_stores_them)
{
    ratemap *map = open_text(POLICY ROUTE "apply = p\nmatch = any /a/{id}/:b");
    const struct catalog *catalog = map->region_view->revision.catalog;

    cr_expect_str_eq(catalog_text(catalog, catalog_routes(catalog)->text_offset),
                     "match = ANY /a/%7Bid%7D/:b\napply = p by ip");
    cr_expect_str_eq(describe(ratemap_route_at(map, 0)).summary,
                     "match ANY /a/{id}/:b; apply p by ip");
}

static void record_change(const ratemap_change *change, void *log)
{
    sprintf((char *)log + strlen(log), "%s %s: %s\n", change->action,
            change->route ? change->route : "-", change->summary);
}

static const char *apply(ratemap *map, const char *text)
{
    static char log[1024];
    ratemap_apply_options options = {sizeof options, .policy_text = text, .report = record_change,
                                     .context = log};

    log[0] = '\0';
    cr_assert_eq(ratemap_apply_with(map, &options, NULL), RATEMAP_OK);
    cr_expect_eq(ratemap_verify(map, NULL, NULL, NULL), RATEMAP_OK);
    return log;
}

#define A "[route a]\nmatch = /*\napply = p\n"
#define B "[route b]\nmatch = /*\napply = none\n"

Test(route_file, apply_changes_routes_and_keeps_their_counts)
{
    ratemap *map = open_text(POLICY A);
    ratemap_route *a = ratemap_route_at(map, 0);
    ratemap_route_info info = {.size = sizeof info};
    uint64_t bytes = ratemap_region_bytes(map);

    check_request(map, REQUEST(0), NULL);
    cr_expect_str_eq(apply(map, POLICY A B), "added b: match /*; apply none\n");
    cr_expect_str_eq(apply(map, POLICY B A "cost = 2\n[http]\ntrusted_proxies = ::1"),
                     "changed a: match /*; apply p by ip; cost 2\n"
                     "changed -: trusted_proxies none -> ::1; route order\n");
    cr_expect_str_eq(route_for(map, REQUEST(0)), "b");
    cr_expect_eq(describe(a).allowed, 1);

    cr_expect_str_eq(apply(map, POLICY B), "removed a: match /*; apply p by ip; cost 2\n"
                                           "changed -: trusted_proxies ::1 -> none\n");
    cr_expect_eq(ratemap_route_describe(a, &info), RATEMAP_ERR_REMOVED);
    apply(map, POLICY A);
    cr_expect_eq(describe(a).allowed, 0);
    cr_expect_eq(ratemap_region_bytes(map), bytes);
}

#define NAMED "[ratemap]\nregion = %s\n"

Test(route_file, an_opener_keeps_the_routes_unless_it_has_its_own)
{
    const char *region = scratch_path("region");
    ratemap *map = open_text(NAMED POLICY A "[http]\ntrusted_proxies = ::1", region);
    struct request_spec spec = {.peer = "::1", .headers = {"x-forwarded-for: 10.0.0.1"}};

    open_text(NAMED "[policy other]\nlimit = 1/s\nkeys = 1", region);
    cr_expect_str_eq(keys_for(map, spec), "10.0.0.1");
    open_text(NAMED POLICY B, region);
    cr_expect_str_eq(route_for(map, spec), "b");
    cr_expect_null(ratemap_route_at(map, 1));
}

static ratemap *open_or_attach(const char *before, const char *after, ratemap_error *error)
{
    char text[1024];
    snprintf(text, sizeof text, "%s" NAMED "%s", before, scratch_path("region"), after);
    ratemap_options options = {sizeof options, write_text("limits.ini", text), NULL,
                               RATEMAP_OPEN_OR_ATTACH};

    return ratemap_open_with(&options, error);
}

Test(route_file, with_an_invalid_file_a_worker_attaches_to_the_live_region_and_gets_the_error)
{
    const char *const bad[][2] = {
        {"", "[policy p]\nlimit = plenty"},
        {"", ""},
        {"<<<<<<< HEAD\n[policy\n", POLICY},
        {"", "mode = 999\nnonsense\n" POLICY},
        {"", POLICY ROUTE "match = /\napply = missing"},
    };
    ratemap_error error;

    cr_expect_null(open_or_attach(bad[0][0], bad[0][1], &error));
    cr_expect(strstr(error.message, "limits.ini:4: limit"), "%s", error.message);

    ratemap *first = open_or_attach("", POLICY A, &error);
    cr_assert(first && error.code == 0);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        ratemap *map = open_or_attach(bad[i][0], bad[i][1], &error);
        cr_assert(map, "%s", error.message);
        cr_expect(error.code == RATEMAP_ERR_CONFIG && strstr(error.message, "limits.ini:"));
        cr_expect_eq(check_request(map, REQUEST(0), NULL), i < 2 ? RATEMAP_OK : RATEMAP_DENIED);
        ratemap_close(map);
    }
    ratemap_close(first);
}

Test(route_file, a_destroyed_region_matches_nothing)
{
    const char *region = scratch_path("region");
    ratemap *map = open_text(NAMED POLICY A, region);
    ratemap_route_info info = {.size = sizeof info};
    char text[1024];
    snprintf(text, sizeof text, NAMED POLICY, region);

    cr_assert_eq(ratemap_destroy(write_text("limits.ini", text), NULL), RATEMAP_OK);
    cr_expect_eq(check_request(map, REQUEST(0), NULL), RATEMAP_ERR_DESTROYED);
    cr_expect_eq(ratemap_route_describe(ratemap_route_at(map, 0), &info), RATEMAP_ERR_DESTROYED);
}
