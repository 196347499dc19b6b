/* /auth: checks the request that a proxy describes, against the routes. */
#include <stdlib.h>
#include <string.h>

#include "serve/forwarded.h"
#include "serve/trusted_proxy.h"

static void log_untrusted_proxy(struct server *server, struct evhttp_request *request,
                                const ratemap_worker_check *check)
{
    ratemap_http_request received = request_describe(request);
    char key[RATEMAP_KEY_MAX];

    if (server->has_logged_proxy || !server->ref ||
        !header_last_item(&received, "x-forwarded-for")[0])
        return;

    int length = untrusted_peer_key(server->ref->map, received, key);
    if (length == 0)
        return;
    for (size_t i = 0; i < check->count; i++)
        server->has_logged_proxy |=
            memmem(check->requests[i].key, check->requests[i].key_len, key, (size_t)length) != NULL;
    if (server->has_logged_proxy)
        print_error("worker %d: the proxy at %.*s is not in trusted_proxies, so all its clients "
                    "share one key; add it to [http]",
                    server->number, length, key);
}

/* nginx treats any refusal but 401 and 403 as a server error, so a header has the real status. */
static int refusal_status(struct evhttp_request *request, int status)
{
    char text[16];

    if (status == 0)
        return HTTP_OK;
    snprintf(text, sizeof text, "%d", status);
    evhttp_add_header(evhttp_request_get_output_headers(request), "X-Ratemap-Status", text);
    return auth_has_option(request, "refuse_with", "403") ? 403 : status;
}

/* Returns false if the body is left to the caller. nginx cannot pass on a subrequest's body, so it
 * gets a copy in a header. */
static bool reply_with_refusal(struct server *server, struct evhttp_request *request, int status,
                               const ratemap_worker_check *check)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    ratemap_http_request received = request_describe(request);
    ratemap_refusal refusal = {.size = sizeof refusal};
    struct text_buffer body;

    ratemap_worker_refusal(check, &received, &refusal);
    for (size_t i = 0; i < refusal.header_count; i++)
        evhttp_add_header(headers, refusal.headers[i].name, refusal.headers[i].value);
    if (!refusal.content_type)
        return false;

    if (text_buffer_open(&body))
        fputs(refusal.body, body.file);
    refusal.body[strcspn(refusal.body, "\n")] = '\0';
    if (auth_has_option(request, "refuse_with", "403"))
        evhttp_add_header(headers, "X-Ratemap-Problem", refusal.body);
    reply_add_headers(request, check);
    reply_text(server, request, status, refusal.content_type, &body);
    return true;
}

/* The body may reach the client, so it omits the key, which could be an HttpOnly cookie. */
static void reply_to_auth(struct server *server, struct evhttp_request *request,
                          const ratemap_worker_check *check)
{
    const ratemap_decision *decision = check ? &check->decision : &(ratemap_decision){.allowed = 1};
    int status = refusal_status(request, check ? check->http_status : 0);

    if (check && check->status >= 0)
        log_untrusted_proxy(server, request, check);
    if (check && check->http_status && reply_with_refusal(server, request, status, check))
        return;
    if (check && check->status < 0) {
        const char *bad_key = "a part of the key is too long, or is given twice";
        reply_error(server, request, status,
                    check->status == RATEMAP_ERR_KEY ? bad_key : ratemap_strerror(check->status));
        return;
    }

    json_object *body = json_object_new_object();
    json_add_flag(body, "allowed", decision->allowed);
    json_add_text(body, "policy", ratemap_policy_name(decision->policy));
    json_add_text(body, "reason", ratemap_reason_name(decision->reason));
    json_add_seconds(body, "retry_after", decision->retry_after_ns);
    reply_check(server, request, status, check, body);
}

void handle_auth(struct server *server, struct evhttp_request *request)
{
    static const struct handler handler = {reply_to_auth, .logs_failures = true};
    struct forwarded forwarded = {server, .request = request};
    const char *invalid = forwarded_read(&forwarded);
    ratemap_worker_request terms = {sizeof terms, &forwarded.original,
                                    .flags = RATEMAP_BEGIN_NO_PREPARE, .ref = server->ref};

    if (auth_has_option(request, "on_error", "deny"))
        terms.flags |= RATEMAP_BEGIN_FAIL_CLOSED;
    if (!invalid) {
        request_check(server, request, &terms, &handler);
        return;
    }
    ratemap_worker_count_failure(server->limiter, RATEMAP_ERR_KEY, terms.flags);
    reply_error(server, request, refusal_status(request, HTTP_BADREQUEST), invalid);
}

static const char *effect_of(uint64_t needs)
{
    if (!(needs & RATEMAP_ROUTE_NEEDS_BODY))
        return "sees no response, so it checks the limits but charges or refunds nothing by it";
    if (needs == RATEMAP_ROUTE_NEEDS_BODY)
        return "sees no body, so the key is the client's address";
    return "sees no body and no response, so the key is the client's address, and nothing is "
           "charged or refunded by the response";
}

void warn_about_unsupported_routes(ratemap *map)
{
    const ratemap_route *route;

    for (size_t i = 0; (route = ratemap_route_at(map, i)); i++) {
        ratemap_route_info info = {.size = sizeof info};

        if (ratemap_route_describe(route, &info) == RATEMAP_OK && info.needs != 0)
            print_error("warning: route %s: forward auth %s; use a server module or middleware",
                        ratemap_route_name(route), effect_of(info.needs));
    }
}
