/* [descriptor] sections: their syntax, and the checks that the worker makes by them. */
#include <stdio.h>
#include <string.h>

#include "base/span.h"
#include "support/worker_fixture.h"

TestSuite(descriptors, .fini = finish, .timeout = 120);

#define SECTION(name, match, apply)                                                                \
    "[descriptor " name "]\ndomain = edge\nmatch = " match "\napply = " apply "\n"

static ratemap_descriptor_entry entries[RATEMAP_DESCRIPTORS_MAX][4];
static ratemap_descriptor list[RATEMAP_DESCRIPTORS_MAX];

static ratemap_text as_text(struct span span)
{
    return (ratemap_text){span.start, span.length};
}

static void start(const char *sections)
{
    char text[2048];

    snprintf(text, sizeof text, "%s%s", POLICIES, sections);
    create(0);
    write_policies(text);
}

/* "a=1,b=2;c=3" is two descriptors. */
static ratemap_worker_check *ask(const char *domain, const char *text)
{
    ratemap_descriptor_set set = {sizeof set, as_text(span_of(domain)), list, 0};

    for (struct span rest = span_of(text); rest.length > 0; set.count++) {
        ratemap_descriptor *one = &list[set.count];

        *one = (ratemap_descriptor){entries[set.count], .cost = 1};
        for (struct span pairs = span_cut(&rest, ';'); pairs.length > 0; one->entry_count++) {
            struct span value = span_cut(&pairs, ','), name = span_cut(&value, '=');
            entries[set.count][one->entry_count] =
                (ratemap_descriptor_entry){as_text(name), as_text(value)};
        }
    }
    return begin((struct request_spec){.target = "/api"},
                 (ratemap_worker_request){.descriptors = &set}, NULL);
}

static ratemap *current_map(void)
{
    ratemap_worker_ref *ref = ratemap_worker_acquire(worker, NULL);
    ratemap *map = ref->map;

    ratemap_worker_ref_release(ref);
    return map;
}

Test(descriptors, the_first_section_with_the_same_domain_and_entries_in_order_decides)
{
    static const char *const rows[][3] = {
        {"edge", "plan=pro,user=a", "pro"},  {"edge", "plan=Pro,user=a", "any"},
        {"edge", "user=a,plan=pro", NULL},   {"edge", "plan=pro", NULL},
        {"edge", "plan=x,user=a,b=c", NULL}, {"Edge", "plan=pro,user=a", NULL},
    };

    start(SECTION("pro", "plan=pro, user", "none") SECTION("any", "plan, user", "many"));
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        ratemap_worker_check *check = ask(rows[i][0], rows[i][1]);
        const char *name = ratemap_route_name(list[0].section);

        cr_expect_str_eq(name ? name : "-", rows[i][2] ? rows[i][2] : "-");
        cr_expect_eq(check->outcome, i == 1 ? RATEMAP_OUTCOME_PASSED : RATEMAP_OUTCOME_EXEMPT);
        cr_expect_eq(ratemap_descriptor_decision(check, list) != NULL, i == 1);
    }

    ratemap_http_stats stats = {.size = sizeof stats};
    ratemap_region_http_stats(current_map(), &stats);
    cr_expect(stats.unmatched_descriptors == 4 && stats.unmatched == 0);
    cr_expect_eq(times_logged("no [descriptor] section matches"), 1);
}

Test(descriptors, keys_are_those_that_a_route_would_make)
{
    static const char *const rows[][2] = {
        {"remote_address=2001:DB8:1:2::9", "2001:db8:1:2::/64"},
        {"remote_address=::ffff:192.0.2.7", "192.0.2.7"},
        {"user=192.0.2.7", "=192.0.2.7"},
        {"user=all", "=all"},
        {"user=bearer  k", "Bearer k"},
        {"user=", "unknown"},
        {"user=;remote_address=192.0.2.8", "192.0.2.8"},
        {"x=a+b,k=v,x=c", "a%2Bb+c"},
        {"k=v", "all"},
        {"host=A,mail= Kim@B", "kim@b+A"},
    };

    start(SECTION("a", "remote_address", "many") SECTION("b", "user", "many")
              SECTION("c", "x, k=v, x", "many") SECTION("d", "k = \"v\"", "many")
                  SECTION("e", "host, mail", "many by lower(mail) + host"));
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_str_eq(ask("edge", rows[i][0])->requests[0].key, rows[i][1]);
    cr_expect_eq(times_logged("descriptor b: the key is the client's address"), 1);
}

Test(descriptors, a_denial_bans_the_client_and_an_allowed_network_is_exempt)
{
    ratemap_record allow = {sizeof allow, RATEMAP_RECORD_ALLOW, .key = TEXT("198.51.100.0/24")};

    start("[policy one]\nlimit = 1/h\nban = 1h\nban_scope = client\n" SECTION("a", "user", "one"));
    cr_expect_eq(ask("edge", "user=a;remote_address=192.0.2.7")->http_status, 0);
    cr_expect_eq(ask("edge", "user=a;remote_address=192.0.2.7")->http_status, 429);

    ratemap_worker_check *check = ask("other", "user=b;remote_address=192.0.2.7");
    cr_expect_null(ratemap_descriptor_decision(check, &list[0]));
    cr_expect_eq(ratemap_descriptor_decision(check, &list[1])->reason, RATEMAP_REASON_BANNED);

    cr_assert_eq(ratemap_record_set(current_map(), &allow, NULL), RATEMAP_OK);
    cr_expect_eq(ask("edge", "user=a;remote_address=198.51.100.1")->outcome,
                 RATEMAP_OUTCOME_EXEMPT);
}

Test(descriptors, more_limits_than_one_check_takes_are_refused_and_charge_nothing)
{
    char text[RATEMAP_DESCRIPTORS_MAX * 4 + 1] = "";

    start(SECTION("a", "a", "many, many, many, many")
              SECTION("b", "b", "many, many, many, many, many"));
    for (size_t i = 0; i < RATEMAP_DESCRIPTORS_MAX; i++)
        memcpy(text + 4 * i, "a=k;", sizeof "a=k;");
    cr_expect_eq(ask("edge", text)->decision.remaining, 1000 - 256);
    text[0] = 'b';
    cr_expect_eq(ask("edge", text)->outcome, RATEMAP_OUTCOME_INVALID);
    cr_expect_eq(ask("edge", "a=k")->decision.remaining, 1000 - 260);
}

Test(descriptors, a_route_may_have_the_same_name_and_each_keeps_its_counters_over_a_change)
{
    ratemap_route_info route = {.size = sizeof route}, section = route;

    start(SECTION("api", "user", "many"));
    ask("edge", "user=a");
    write_policies(SECTION("new", "x", "two") SECTION("api", "user", "two") POLICIES);
    cr_assert_eq(ratemap_apply(current_map(), file, NULL), RATEMAP_OK);
    cr_expect_str_eq(ratemap_policy_name(ask("edge", "user=a")->decision.policy), "two");
    cr_expect_null(by_routes((struct request_spec){.target = "/"}));
    by_routes((struct request_spec){.target = "/api"});

    ratemap_route_describe(ratemap_route_at(current_map(), 0), &route);
    ratemap_route_describe(ratemap_descriptor_section_at(current_map(), 1), &section);
    cr_expect(route.allowed == 1 && section.allowed == 2);
    cr_expect_str_eq(section.summary, "domain edge; match user; apply two");
    cr_expect(!ratemap_route_at(current_map(), 1) &&
              !ratemap_descriptor_section_at(current_map(), 2));
}

Test(descriptors, opening_a_file_with_only_one_kind_of_section_keeps_the_other_kind)
{
    start("");
    cr_assert(by_routes((struct request_spec){.target = "/api"}));
    write_policies("[policy p]\nlimit = 1/h\n" SECTION("a", "user", "p"));
    ratemap_close(ratemap_open(file, NULL));
    cr_expect_eq(by_routes((struct request_spec){.target = "/api"})->outcome,
                 RATEMAP_OUTCOME_PASSED);

    write_policies(POLICIES "[route new]\nmatch = /new\napply = two\n");
    ratemap_close(ratemap_open(file, NULL));
    cr_expect(ratemap_route_at(current_map(), 1));
    cr_expect_eq(ask("edge", "user=a")->outcome, RATEMAP_OUTCOME_PASSED);

    cr_assert_eq(ratemap_apply(current_map(), file, NULL), RATEMAP_OK);
    cr_expect_eq(ask("edge", "user=a")->outcome, RATEMAP_OUTCOME_EXEMPT);
}

/* The error, or else the first warning. */
static const char *complaint_about(const char *sections)
{
    static ratemap_error error;
    char text[2048];

    snprintf(text, sizeof text, "%s%s", sections, POLICIES);

    ratemap *map = ratemap_open_text(text, &error);
    if (map)
        snprintf(error.message, sizeof error.message, "%s",
                 ratemap_warning_at(map, 0) ? ratemap_warning_at(map, 0) : "");
    ratemap_close(map);
    return error.message;
}

Test(descriptors, a_mistake_is_an_error_or_a_warning_that_names_it)
{
    static const char *const rows[][2] = {
        {"[descriptor a]\nmatch = a\napply = two\n", "1: this descriptor has no domain"},
        {SECTION("a", "a b", "two"), "3: match \"a b\" is not an entry"},
        {SECTION("a", "a,", "two"), "is not an entry"},
        {SECTION("a", "a=", "two"), "must have a value"},
        {SECTION("a", "a=\xc3\xa9", "two"), "must have a value of printable ASCII"},
        {SECTION("a", "a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a", "none"), "the maximum is 16"},
        {SECTION("a", "a,b,c,d,e,f,g,h,i", "two"), "more than 8 entries"},
        {SECTION("a", "a", "two by ip"), "4: apply \"two by ip\" has a key that is not an entry"},
        {SECTION("a", "a, a", "two by a"), "has twice"},
        {SECTION("a", "a", "three"), "there is no policy three"},
        {SECTION("a", "a", "two") SECTION("a", "b", "two"), "descriptor a is already defined"},
        {SECTION("a", "a", "two") SECTION("b", "a=1", "two"), "5: warning: descriptor b can never"},
        {SECTION("a", "a=*", "two"), "warning: match \"a=*\" matches only a literal *"},
        {SECTION("a", "a", "gate"), "warning: policy gate counts requests in flight"},
        {SECTION("a", "a", "spaced"), "warning: policy spaced delays its answers"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect(strstr(complaint_about(rows[i][0]), rows[i][1]), "%s",
                  complaint_about(rows[i][0]));
    cr_expect_str_empty(complaint_about(SECTION("a", "a=1", "two") SECTION("b", "a", "two")));
}
