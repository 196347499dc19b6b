/* Keys from a form or from JSON, and the bodies that are refused. */
#include <stdio.h>

#include "base/compiler.h"
#include "support/criterion_helpers.h"
#include "support/http_request.h"

SUITE(route_bodies);

#define FORM    "content-type: application/x-www-form-urlencoded"
#define JSON    "content-type: application/json"
#define ADDRESS "192.0.2.7"

static ratemap *keyed_by(const char *key)
{
    return open_text("[policy p]\nlimit = 1/s\nkeys = 1\n[route r]\nmatch = /a/*\napply = p by %s",
                     key);
}

static void expect_keys(const char *type, const char *const (*rows)[4], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct request_spec spec = {
            .target = rows[i][3] ? rows[i][3] : "/a", .headers = {type}, .body = rows[i][1]};
        cr_expect_str_eq(keys_for(keyed_by(rows[i][0]), spec), rows[i][2], "%s", rows[i][1]);
    }
}

Test(route_bodies, a_form_field_is_found_under_every_name_that_an_application_accepts)
{
    const char *const rows[][4] = {
        {"form:log", "a=1&log=k%40b+c&login=x&blog=y&log_in=z&_log=w", "k@b c"},
        {"form:log", "%6cog=kim", "kim"},
        {"form:log", "+log=kim", "kim"},
        {"form:log", "log%00x=kim", "kim"},
        {"form:log", "LOG=kim", "kim"},
        {"form:log", "log[]=kim", "kim"},
        {"form:log", "[log]=kim", "kim"},
        {"form:log", "a=1;log=kim;b", "kim"},
        {"form:user_name", "user.name=kim&username=x", "kim"},
        {"form:user[email]", "user%5Bemail%5D=kim&user[password]=x&user=y", "kim"},
        {"form:log", "pwd=1", ADDRESS},
        {"form:log", "", ADDRESS},
        {"form:log", "log=10.0.0.1", "=10.0.0.1"},
        {"form:log", "log=kim&log=kim", "refused"},
        {"form:log", "log=decoy&log%00=kim", "refused"},
        {"form:log", "pwd=1", "kim", "/a?log=kim"},
        {"form:log", "log=kim", "kim", "/a?log=%6bim"},
        {"form:log", "log=decoy", "refused", "/a?log=kim"},
        {"form:log", "log=kim", "kim", "/a/x/../%2e/y//z"},
    };

    expect_keys(FORM, rows, COUNT_OF(rows));
}

Test(route_bodies, a_json_field_is_one_string_number_or_boolean)
{
    const char *const rows[][4] = {
        {"json:user.email", "{\"user\":{\"email\":\"k\\u0040b\",\"a\":1,\"a\":2}}", "k@b"},
        {"json:id", "\xef\xbb\xbf {\"\\u0069d\": 1.2e1} ", "12"},
        {"json:id", "{\"ID\": true, \"x\": {\"id\": 1}}", "true"},
        {"json:id", "{\"id\": null}", ADDRESS},
        {"json:user.email", "{}", ADDRESS},
        {"json:id", "{\"id\": 1, \"id\": 1}", "refused"},
        {"json:id", "{\"id\": null, \"Id\": 1}", "refused"},
        {"json:user.email", "{\"user\": {}, \"user\": {\"email\": \"k\"}}", "refused"},
        {"json:id", "{\"id\": [1]}", "refused"},
        {"json:id", "[{\"id\": 1}]", "refused"},
        {"json:id", "{\"id\": 1} {\"id\": 2}", "refused"},
        {"json:id", "{\"id\": 1,", "refused"},
        {"json:user.email", "{\"user\":{\"email\":\"a\"}}", "refused", "/a?user[email]=b"},
    };

    if (!RATEMAP_HAS_JSON)
        skip_test("built without JSON");
    expect_keys(JSON, rows, COUNT_OF(rows));
}

Test(route_bodies, json_may_be_nested_64_deep)
{
    if (!RATEMAP_HAS_JSON)
        skip_test("built without JSON");

    ratemap *map = keyed_by("json:id");
    for (size_t depth = 63; depth <= 64; depth++) {
        char body[256] = "{\"id\":\"[\\\"[\",\"a\":", *end = body + strlen(body);

        memset(end, '[', depth);
        memset(end + depth, ']', depth);
        end[2 * depth] = '}';
        cr_expect_str_eq(keys_for(map, REQUEST(.target = "/a", .headers = {JSON}, .body = body)),
                         depth == 63 ? "[\"[" : "refused");
    }
}

Test(route_bodies, another_type_or_encoding_is_refused)
{
    ratemap *map = keyed_by("form:log");
    const char *const rows[][2] = {
        {NULL},
        {JSON},
        {"content-type: text/plain"},
        {FORM "; charset=utf-16"},
        {FORM "; CHARSET*=utf-8''utf-7"},
        {FORM ", multipart/form-data"},
        {FORM, "content-type: text/plain"},
        {FORM, "content-encoding: gzip"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct request_spec spec = {
            .target = "/a", .headers = {rows[i][0], rows[i][1]}, .body = "log=k"};
        cr_expect_eq(match_request(map, spec), RATEMAP_ERR_BODY_TYPE, "row %zu", i);
    }
    cr_expect_eq(match_request(map, REQUEST(.target = "/a", .body = "",
                                            .headers = {"content-type: multipart/form-data"})),
                 RATEMAP_ERR_BODY_TYPE);
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/a", .body = "", .headers = {JSON})),
                     ADDRESS);
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/a", .body = "log=k",
                                           .headers = {FORM " ; charset=\"UTF-8\"",
                                                       "content-encoding: identity"})),
                     "k");
}

Test(route_bodies, a_body_has_at_most_64_kib_and_must_be_complete)
{
    static char body[RATEMAP_BODY_MAX + 2] = "log=k&";
    ratemap *map = keyed_by("form:log");
    struct request_spec spec = {.target = "/a", .headers = {FORM}, .body = body};

    memset(body + strlen(body), 'x', RATEMAP_BODY_MAX - strlen(body));
    cr_expect_str_eq(keys_for(map, spec), "k");
    body[RATEMAP_BODY_MAX] = 'x';
    cr_expect_eq(match_request(map, spec), RATEMAP_ERR_BODY_SIZE);
    spec = REQUEST(.target = "/a", .headers = {FORM, "content-length: 9"}, .body = "log=k");
    cr_expect_str_eq(keys_for(map, spec), "refused");
    cr_expect_eq(ratemap_client_error_status(RATEMAP_ERR_BODY_SIZE), 413);
    cr_expect_eq(ratemap_client_error_status(RATEMAP_ERR_BODY_TYPE), 415);
    cr_expect_eq(ratemap_client_error_status(RATEMAP_ERR_MEMORY), 0);
}

Test(route_bodies, the_body_is_asked_for_only_if_a_route_needs_it_and_could_accept_it)
{
    ratemap *map = keyed_by("form:log\nexempt = 10.0.0.1");
    struct request_spec spec = {.target = "/a", .headers = {FORM}, .flags = RATEMAP_BODY_ON_DEMAND};

    cr_expect_eq(match_request(map, spec), RATEMAP_NEEDS_BODY);
    cr_expect_eq(last_match()->count, 0);
    spec.headers[1] = "content-length: 99999999999999999999999";
    cr_expect_eq(match_request(map, spec), RATEMAP_ERR_BODY_SIZE);
    spec.peer = "10.0.0.1";
    cr_expect_eq(match_request(map, spec), RATEMAP_OK);
    cr_expect_eq(match_request(map, REQUEST(.target = "/b", .flags = RATEMAP_BODY_ON_DEMAND)),
                 RATEMAP_OK);
}

Test(route_bodies, a_caller_without_the_body_limits_by_address_whatever_the_query_says)
{
    cr_expect_str_eq(
        keys_for(keyed_by("form:log"), REQUEST(.target = "/a?log=decoy", .headers = {JSON})),
        ADDRESS);
}
