/* Fuzzes the keys in a body, and the headers that route conditions and Forwarded read. The input
 * lines are the value of every header, the target, and the body, which is tried as a form and as
 * JSON. A field under its plain name must never be missed.
 */
#include "fuzz.h"
#include "http/form.h"

struct headers {
    struct span type, other;
};

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *text)
{
    const struct headers *headers = context;
    struct span value = strcmp(name, "content-type") == 0 ? headers->type : headers->other;

    *text = (ratemap_text){value.start, value.length};
    return strcmp(name, "content-length") != 0 && strcmp(name, "content-encoding") != 0 &&
           (*cursor)++ == 0;
}

static void compare_with_plain_search(struct span form)
{
    struct key_part part = {PART_QUERY, .name = "a"};
    char buffer[RATEMAP_KEY_MAX];
    struct field plain, loose;
    bool is_single = field_find(NULL, form, &part, buffer, &plain);
    unsigned count = form_find(form, part.name, &loose);

    REQUIRE(is_single || count == 2);
    if (plain.text.length > 0 && span_find(form, ';') == form.length)
        REQUIRE(count == 2 || (count == 1 && fields_are_equal(plain, loose)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static ratemap *map;
    static ratemap_match match;
    struct span body = {(const char *)data, size};
    struct span header = span_cut(&body, '\n'), target = span_cut(&body, '\n');
    const struct span types[] = {span_of("application/x-www-form-urlencoded"),
                                 span_of("application/json"), header};

    if (!map)
        map = ratemap_open_text(
            "[http]\ntrusted_proxies = 10.0.0.0/8\nclient_ip_header = Forwarded\nloose_paths = on\n"
            "cors = http://a\nbody = json\n[policy p]\nlimit = 1/s\n"
            "[route a]\nmatch = /{a}/*\nhost = *.a, a?\napply = p by host+param:a\ncontinue = on\n"
            "[route b]\nmatch = *\nuser_agent = *ab*?b*c\napply = p by bearer\ncontinue = on\n"
            "[route c]\nmatch = *\napply = p by lower(form:a[b])+ip/24, p by lower(json:a.b)\n"
            "cost = response-header:h",
            NULL);
    REQUIRE(map);
    compare_with_plain_search(body);

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct headers headers = {types[i], header};
        ratemap_http_request request = {sizeof request,
                                        {"POST", 4},
                                        {target.start, target.length},
                                        .peer_text = {"10.0.0.1", 8},
                                        .next_header = next_header,
                                        .context = &headers,
                                        .body = {body.start, body.length}};
        ratemap_http_response response = {sizeof response, 200, 0, next_header, &headers};
        ratemap_refusal refusal = {.size = sizeof refusal};
        int status = ratemap_route_match(map, &request, &match);

        REQUIRE(status == RATEMAP_OK ? match.count > 0 : RATEMAP_IS_CLIENT_ERROR(status));
        for (size_t k = 0; k < match.count; k++)
            REQUIRE(ratemap_final_cost(&match.requests[k], &response) >= 0);
        REQUIRE(ratemap_http_refusal(map, &request, 400, &(ratemap_decision){.status = status},
                                     &refusal) == RATEMAP_OK);
        REQUIRE(is_printable(refusal.body, strlen(refusal.body) - 1));
    }
    return 0;
}
