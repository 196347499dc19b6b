/* `body` and `cors` in [http]. */
#include "support/worker_fixture.h"

TestSuite(http_refusal, .fini = finish, .timeout = 120);

#define SHUT      "[policy shut]\nlimit = 1/h\n[route r]\nmatch = *\napply = shut\n[http]\n"
#define ORIGIN    "origin: https://app.example"
#define PREFLIGHT "access-control-request-method: GET"

static ratemap_refusal refusal_for(const char *http, const char *origin)
{
    ratemap *map = open_text(SHUT "%s", http);
    struct request_spec spec = {.headers = {origin}};
    ratemap_http_request request = request_of(&spec);
    ratemap_refusal refusal = {.size = sizeof refusal};
    ratemap_decision decision;

    check_request(map, spec, NULL);
    cr_assert_eq(check_request(map, spec, &decision), RATEMAP_DENIED);
    decision.retry_after_ns = 1500000000;
    cr_assert_eq(ratemap_http_refusal(map, &request, 429, &decision, &refusal), RATEMAP_OK);
    return refusal;
}

Test(http_refusal, problem_details_name_the_policy_unless_headers_are_off)
{
    ratemap_refusal plain = refusal_for("", ORIGIN), json = refusal_for("body = json", ORIGIN);
    ratemap_refusal discreet = refusal_for("body = json\nheaders = none", NULL);

    cr_expect(!plain.content_type && !plain.body[0] && plain.header_count == 0);
    cr_expect_str_eq(json.content_type, "application/problem+json");
    cr_expect_str_eq(json.body,
                     "{\"type\":\"about:blank\",\"title\":\"Too Many Requests\",\"status\":429,"
                     "\"detail\":\"the request is over a rate limit\",\"policy\":\"shut\","
                     "\"reason\":\"limit\",\"retry_after\":2}\n");
    cr_expect(strstr(discreet.body, "429") && !strstr(discreet.body, "shut"));
}

Test(http_refusal, only_a_listed_origin_is_sent_back)
{
    const char *list = "cors = http://localhost:3000, HTTPS://App.example:443/";
    ratemap_refusal listed = refusal_for(list, ORIGIN), any = refusal_for("cors = *", NULL);
    ratemap_refusal other = refusal_for(list, ORIGIN ".evil");

    cr_expect_eq(listed.header_count, 4);
    cr_expect_str_eq(listed.headers[0].value, "https://app.example");
    cr_expect(strstr(listed.headers[1].value, "X-RateLimit-Reset"));
    cr_expect_eq(other.header_count, 1);
    cr_expect_str_eq(other.headers[0].name, "Vary");
    cr_expect_eq(any.header_count, 2);
    cr_expect_str_eq(any.headers[0].value, "*");
}

Test(http_refusal, only_a_real_preflight_is_free_under_routes_and_rules)
{
    const struct {
        bool is_free;
        struct request_spec spec;
    } rows[] = {
        {true, {"OPTIONS", .headers = {ORIGIN, PREFLIGHT, "content-length: 0"}}},
        {false, {"POST", .headers = {ORIGIN, PREFLIGHT}}},
        {false, {"OPTIONS", .headers = {ORIGIN}}},
        {false, {"OPTIONS", .headers = {"origin: https://other.example", PREFLIGHT}}},
        {false, {"OPTIONS", .headers = {ORIGIN, PREFLIGHT, "content-length: 5"}}},
        {false, {"OPTIONS", .headers = {ORIGIN, PREFLIGHT, "transfer-encoding: chunked"}}},
    };
    ratemap_worker_request by_rule = {.rules = &RULE("shut"), .rule_count = 1};

    write_policies(SHUT "cors = https://app.example");
    create_with((ratemap_worker_options){.policy_file = file});
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        cr_expect_eq(by_routes(rows[i].spec)->outcome == RATEMAP_OUTCOME_EXEMPT, rows[i].is_free,
                     "row %zu", i);
        cr_expect_eq(begin(rows[i].spec, by_rule, NULL)->outcome == RATEMAP_OUTCOME_EXEMPT,
                     rows[i].is_free, "row %zu", i);
    }
}

Test(http_refusal, a_workers_refusal_names_a_clients_error)
{
    struct request_spec spec = {.headers = {"content-type: text/plain"}, .body = "a"};
    ratemap_http_request request = request_of(&spec);
    ratemap_refusal refusal = {.size = sizeof refusal};

    write_policies(
        "[policy p]\nlimit = 1/h\n[route r]\nmatch = *\napply = p by form:a\n[http]\nbody = json");
    create_with((ratemap_worker_options){.policy_file = file});
    cr_assert_eq(ratemap_worker_refusal(by_routes(spec), &request, &refusal), RATEMAP_OK);
    cr_expect(strstr(refusal.body, "\"status\":415,\"detail\":\"the request's body has"), "%s",
              refusal.body);
}
