/* /auth: checks the request that a proxy describes, against the routes. */
#include <stdlib.h>
#include <string.h>

#include "serve/query.h"
#include "serve/server.h"
#include "serve/trusted_proxy.h"

/* A proxy sets one of the two headers, and forwards whatever its client sent as the other. All
 * their lines must therefore agree. */
static bool find_header(const ratemap_http_request *request, const char *name,
                        const char *other_name, ratemap_text *found)
{
    const char *names[] = {name, other_name};
    ratemap_text value;

    *found = (ratemap_text){NULL, 0};
    for (size_t i = 0; i < 2; i++) {
        for (size_t cursor = 0; request->next_header(request->context, names[i], &cursor, &value);
             *found = value) {
            if (found->start && strcmp(found->start, value.start) != 0)
                return false;
        }
    }
    return found->length > 0;
}

/* Any other value is ignored, because some proxies forward their client's query. */
static bool has_option(struct evhttp_request *request, const char *name, const char *value)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct parameter found = {0};
    bool has = query_get(query, name, &found) && found.value && strcmp(found.value, value) == 0;

    free(found.value);
    return has;
}

struct forwarded {
    struct server *server;
    struct evhttp_request *request;
    ratemap_http_request received; /* the proxy's own request */
};

/* Returns the last item or "", because a proxy that appends leaves its client's text first. */
static const char *last_item(const ratemap_http_request *request, const char *name)
{
    const char *item = "";
    ratemap_text line;

    for (size_t cursor = 0; request->next_header(request->context, name, &cursor, &line);) {
        const char *comma = strrchr(line.start, ',');
        item = comma ? comma + 1 : line.start;
    }
    return item + strspn(item, " \t");
}

static bool is_domain_name(const char *host)
{
    size_t length = strcspn(host, ":");

    return memchr(host, '.', length) && strspn(host, "0123456789.") < length;
}

static bool is_same_host(const char *a, const char *b)
{
    size_t length = strcspn(a, ":");

    return length == strcspn(b, ":") && evutil_ascii_strncasecmp(a, b, length) == 0;
}

/* X-Forwarded-Host is the client's own text unless the proxy sets it. nginx, which alone needs
 * refuse_with, does not set it by default. Nor need a proxy that keeps its client's Host. */
static bool trusts_forwarded_host(struct evhttp_request *request, const char *host)
{
    return has_option(request, "host", "forwarded") ||
           (!is_domain_name(host) && !has_option(request, "refuse_with", "403"));
}

/* Returns NULL if Host itself must be used. */
static const char *find_forwarded_host(const struct forwarded *forwarded)
{
    const char *host = last_item(&forwarded->received, "host");
    const char *original = last_item(&forwarded->received, "x-forwarded-host");
    struct server *server = forwarded->server;

    if (original[0] && trusts_forwarded_host(forwarded->request, host))
        return original;
    if (!server->has_logged_host && !is_same_host(host, original)) {
        server->has_logged_host = true;
        limiter_report("a route uses the Host header; if the proxy replaces it, all sites share "
                       "one key, so make the proxy set X-Forwarded-Host and call "
                       "/auth?host=forwarded",
                       server);
    }
    return NULL;
}

static bool next_original_header(void *context, const char *name, size_t *cursor,
                                 ratemap_text *value)
{
    const struct forwarded *forwarded = context;
    const char *host = strcmp(name, "host") == 0 ? find_forwarded_host(forwarded) : NULL;

    if (!host)
        return forwarded->received.next_header(forwarded->received.context, name, cursor, value);
    *value = (ratemap_text){host, strlen(host)};
    return (*cursor)++ == 0;
}

static void log_untrusted_proxy(struct server *server, struct evhttp_request *request,
                                const ratemap_worker_check *check)
{
    ratemap_http_request received = request_describe(request);
    char key[RATEMAP_KEY_MAX];

    if (server->has_logged_proxy || !server->ref || !last_item(&received, "x-forwarded-for")[0])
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
    return has_option(request, "refuse_with", "403") ? 403 : status;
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
    if (has_option(request, "refuse_with", "403"))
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
    struct forwarded forwarded = {server, request, request_describe(request)};
    ratemap_http_request http = forwarded.received;
    ratemap_worker_request terms = {sizeof terms, &http, .flags = RATEMAP_BEGIN_NO_PREPARE,
                                    .ref = server->ref};

    http.next_header = next_original_header;
    http.context = &forwarded;
    if (has_option(request, "on_error", "deny"))
        terms.flags |= RATEMAP_BEGIN_FAIL_CLOSED;
    if (find_header(&http, "x-forwarded-method", "x-original-method", &http.method) &&
        find_header(&http, "x-forwarded-uri", "x-original-uri", &http.target)) {
        request_check(server, request, &terms, &handler);
        return;
    }
    ratemap_worker_count_failure(server->limiter, RATEMAP_ERR_KEY, terms.flags);
    reply_error(server, request, refusal_status(request, HTTP_BADREQUEST),
                "the proxy must set X-Forwarded-Method and X-Forwarded-Uri, or "
                "X-Original-Method and X-Original-URI; where both are given they must agree");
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
