/* charge_on, refund_on and costs from the response, with a match and with a worker. */
#include "support/worker_fixture.h"

TestSuite(route_settlement, .fini = finish, .timeout = 120);

#define ADDRESS "192.0.2.7"
#define SECOND  INT64_C(1000000000)
#define TEN     "[policy p]\nalgorithm = fixed-window\nalign = first-request\nlimit = 10/h\nkeys = 64\n"
#define ROUTE   "[route r]\nmatch = *\napply = p\n"
#define SEEING  REQUEST(.flags = RATEMAP_SEES_RESPONSE)

struct in_flight {
    ratemap_request request;
    ratemap_decision decision;
};

static struct in_flight start_at(ratemap *map, int64_t now_ns)
{
    static ratemap_match match;
    ratemap_http_request http = request_of(&REQUEST(.flags = RATEMAP_SEES_RESPONSE | RATEMAP_AT));
    struct in_flight flight;

    http.now_ns = now_ns;
    cr_assert_eq(ratemap_route_match(map, &http, &match), RATEMAP_OK);
    cr_assert_geq(ratemap_route_check(&match, &flight.decision, NULL), 0);
    flight.request = match.requests[0];
    flight.request.key = ADDRESS;
    return flight;
}

static void settle(struct in_flight flight, int status, int64_t elapsed_ns, const char *header)
{
    struct request_spec spec = {.headers = {header}};
    ratemap_http_response response = response_of(status, &spec);

    response.elapsed_ns = elapsed_ns;
    cr_assert_eq(ratemap_settle(&flight.request, &flight.decision, 1, &response), RATEMAP_OK);
}

static double left_at(ratemap *map, int64_t now_ns)
{
    ratemap_decision decision = peek_at(ratemap_find(map, "p"), ADDRESS, 0, now_ns);

    return decision.remaining - decision.debt;
}

static ratemap_route_info info_of(ratemap *map)
{
    ratemap_route_info info = {.size = sizeof info};

    cr_assert_eq(ratemap_route_describe(ratemap_route_at(map, 0), &info), RATEMAP_OK);
    return info;
}

Test(route_settlement, the_response_decides_the_cost)
{
    const struct {
        const char *terms;
        int status;
        const char *header;
        double before, after;
    } rows[] = {
        {"charge_on = 404\ncost = 2", 404, NULL, 0, 2},
        {"charge_on = 404", 403, NULL, 0, 0},
        {"charge_on = 4XX, 500", 0, NULL, 0, 1},
        {"charge_on = 5xx", 999, NULL, 0, 0},
        {"refund_on = 302\ncost = 2", 302, NULL, 2, 0},
        {"refund_on = 302", 200, NULL, 1, 1},
        {"refund_on = 4xx", 0, NULL, 1, 1},
        {"cost = response-time", 0, NULL, 0, 1.5},
        {"cost = response-time\ncharge_on = 2xx", 500, NULL, 0, 0},
        {"cost = response-header:X-N", 200, "x-n: 25.5", 0, 25.5},
        {"cost = response-header:X-N", 200, "x-n: 9, 3", 0, 3},
        {"cost = response-header:X-N", 200, "x-n: 0", 0, 0},
        {"cost = response-header:X-N", 200, "x-n: 1,000", 0, 1},
        {"cost = response-header:X-N", 200, NULL, 0, 1},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        ratemap *map = open_text(TEN ROUTE "%s", rows[i].terms);
        struct in_flight flight = start_at(map, 0);
        struct request_spec spec = {.headers = {rows[i].header}};
        ratemap_http_response response = response_of(rows[i].status, &spec);

        response.elapsed_ns = 3 * SECOND / 2;
        cr_expect_eq(left_at(map, 0), 10 - rows[i].before, "row %zu", i);
        cr_expect_eq(ratemap_final_cost(&flight.request, &response), rows[i].after, "row %zu", i);
        settle(flight, rows[i].status, response.elapsed_ns, rows[i].header);
        cr_expect_eq(left_at(map, 2 * SECOND), 10 - rows[i].after, "row %zu", i);
        cr_expect_eq(info_of(map).response_fallbacks, i >= COUNT_OF(rows) - 2, "row %zu", i);
    }
}

Test(route_settlement, a_cost_from_the_response_needs_only_something_to_remain)
{
    ratemap *map = open_text(TEN ROUTE "cost = response-header:x-n");

    settle(start_at(map, 0), 200, 0, "x-n: 9.999");
    settle(start_at(map, 0), 200, 0, "x-n: 0.001");
    cr_expect_not(start_at(map, 0).decision.allowed);
    cr_expect_eq(info_of(map).needs, RATEMAP_ROUTE_NEEDS_HEADER);
    cr_expect_str_eq(info_of(map).cost_header, "x-n");
}

Test(route_settlement, a_denial_under_charge_on_starts_a_ban_and_cannot_be_settled)
{
    ratemap *map = open_text(TEN "ban = 1d\n" ROUTE "charge_on = 404\ncost = 6");
    ratemap_http_response response = {sizeof response, .status = 404};

    settle(start_at(map, 0), 404, 0, NULL);

    struct in_flight denied = start_at(map, 0);
    cr_expect_eq(denied.decision.reason, RATEMAP_REASON_BANNED);
    cr_expect_eq(ratemap_settle(&denied.request, &denied.decision, 1, &response),
                 RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(start_at(map, 7200 * SECOND).decision.reason, RATEMAP_REASON_BANNED);
}

Test(route_settlement, a_refund_never_takes_back_another_requests_charge)
{
    ratemap *map = open_text(TEN ROUTE "refund_on = 302");
    struct in_flight slow = start_at(map, 0);

    start_at(map, 3601 * SECOND);
    settle(slow, 302, 3602 * SECOND, NULL);
    cr_expect_eq(left_at(map, 3602 * SECOND), 9);

    map = open_text(TEN "dry_run = true\n" ROUTE "refund_on = 302\ncost = 6");
    start_at(map, 0);
    settle(start_at(map, 0), 302, 0, NULL);
    cr_expect_eq(left_at(map, 0), 4);
}

Test(route_settlement, a_request_keeps_its_terms_when_its_route_changes)
{
    ratemap *map = open_text(TEN ROUTE "refund_on = 302");
    struct in_flight flight = start_at(map, 0);

    cr_assert_eq(ratemap_apply_text(map, TEN ROUTE "charge_on = 302", NULL), RATEMAP_OK);
    cr_assert_eq(ratemap_apply_text(map, TEN, NULL), RATEMAP_OK);
    settle(flight, 302, 0, NULL);
    cr_expect_eq(left_at(map, 0), 10);
}

Test(route_settlement, charge_later_is_part_of_all_or_nothing_on_the_fast_and_the_slow_path)
{
    for (uint32_t at = 0; at <= RATEMAP_AT; at++) {
        ratemap *map = open_text(TEN "[policy gate]\nalgorithm = concurrency\nlimit = 1");
        ratemap_policy *policy = ratemap_find(map, "p");
        ratemap_request requests[] = {request_for(policy, "later", 6),
                                      request_for(policy, "now", 1),
                                      request_for(ratemap_find(map, "gate"), "later", 1)};
        ratemap_decision out, each[3];

        for (size_t i = 0; i < 3; i++) {
            requests[i].flags = at | (i != 1 ? RATEMAP_CHARGE_LATER : 0);
            requests[i].now_ns = ratemap_now(map);
        }
        cr_expect_eq(ratemap_check_all(requests, 3, &out, each), RATEMAP_OK);
        cr_expect_eq(ratemap_permit_count(each, 3), 0);
        cr_expect_eq(ratemap_check_all(requests, 1, &out, NULL), RATEMAP_OK);
        cr_expect_eq(ratemap_check_batch(requests, 1, &out), RATEMAP_OK);
        cr_expect_eq(out.remaining, 10);
        ratemap_charge(policy, "later", 5, 6, NULL);
        cr_expect_eq(ratemap_check_all(requests, 3, &out, each), RATEMAP_DENIED);
        cr_expect_eq(each[1].remaining, 9);
        cr_expect(stats_of(policy).allowed == 4 && stats_of(policy).denied == 1);
    }
}

/* ---- The worker ---- */

static ratemap *start_worker(const char *policies)
{
    write_policies(policies);
    create_with((ratemap_worker_options){.policy_file = file, .log = record});
    ratemap_worker_prepare(worker, EVERYTHING, NULL);
    return worker->current->public.map;
}

static void respond(ratemap_worker_check *check, int status)
{
    cr_assert_eq(
        ratemap_worker_respond(
            check, &(ratemap_http_response){sizeof(ratemap_http_response), .status = status}),
        RATEMAP_OK);
}

Test(route_settlement, a_worker_settles_once_by_the_first_status)
{
    ratemap *map = start_worker(TEN ROUTE "charge_on = 4xx");
    ratemap_worker_check *check = by_routes(SEEING);

    cr_expect(check->needs_response && check->needs_end);
    respond(check, 404);
    cr_expect_eq(left_at(map, ratemap_now(map)), 9);
    respond(check, 404);
    end_request(check, 0);
    end_request(check, RATEMAP_END_REFUND);
    cr_expect_eq(left_at(map, ratemap_now(map)), 9);

    respond(check = by_routes(SEEING), 200);
    respond(check, 404);
    end_request(check, 0);
    end_request(by_routes(SEEING), RATEMAP_END_REFUND);
    cr_expect_eq(left_at(map, ratemap_now(map)), 9);

    end_request(check = by_routes(SEEING), 0);
    respond(check, 404);
    cr_expect_eq(left_at(map, ratemap_now(map)), 8);
}

Test(route_settlement, a_worker_refunds_once_and_charges_time_only_at_the_end)
{
    ratemap *map = start_worker(TEN ROUTE "refund_on = 302");
    ratemap_worker_check *check;

    by_routes(SEEING);
    respond(check = by_routes(SEEING), 302);
    end_request(check, RATEMAP_END_REFUND);
    end_request(by_routes(SEEING), RATEMAP_END_REFUND);
    cr_expect_eq(left_at(map, ratemap_now(map)), 9);

    cr_assert_eq(ratemap_apply_text(map, TEN ROUTE "cost = response-time", NULL), RATEMAP_OK);
    respond(check = by_routes(SEEING), 200);
    ratemap_decision_wait(&(ratemap_decision){.delay_ns = SECOND / 50});
    cr_expect_eq(left_at(map, ratemap_now(map)), 9);
    end_request(check, 0);

    double left = left_at(map, ratemap_now(map));
    end_request(check, 0);
    cr_expect(left <= 8.98 && left_at(map, ratemap_now(map)) == left, "%g", left);
}

Test(route_settlement, a_caller_that_sees_no_response_is_counted_and_logged_once)
{
    ratemap *map = start_worker(TEN ROUTE "charge_on = 4xx");

    for (int i = 0; i < 3; i++) {
        ratemap_worker_check *check = by_routes(REQUEST(0));
        cr_expect_not(check->needs_response);
        end_request(check, 0);
    }
    cr_expect_eq(left_at(map, ratemap_now(map)), 10);
    cr_expect_eq(info_of(map).response_fallbacks, 3);
    cr_expect_eq(times_logged("route r: requests are never charged here"), 1);
}

Test(route_settlement, a_checks_route_is_the_one_whose_limit_decided)
{
    start_worker(TEN "[policy one]\nlimit = 1/h\n" ROUTE
                     "continue = true\n[route strict]\nmatch = *\napply = one");
    cr_expect_str_eq(ratemap_route_name(by_routes(REQUEST(0))->route), "strict");
}
