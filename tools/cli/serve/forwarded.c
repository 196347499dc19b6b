#include "serve/forwarded.h"

#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "serve/query.h"

bool is_ext_authz(struct evhttp_request *request)
{
    return strncmp(evhttp_request_get_uri(request), AUTH_PATH "/", strlen(AUTH_PATH "/")) == 0;
}

/* Any other value is ignored, because some proxies forward their client's query. */
bool auth_has_option(struct evhttp_request *request, const char *name, const char *value)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct parameter found = {0};
    bool has = !is_ext_authz(request) && query_get(query, name, &found) && found.value &&
               strcmp(found.value, value) == 0;

    free(found.value);
    return has;
}

const char *header_last_item(const ratemap_http_request *request, const char *name)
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
    return auth_has_option(request, "host", "forwarded") ||
           (!is_domain_name(host) && !auth_has_option(request, "refuse_with", "403"));
}

/* Returns NULL if Host itself must be used. */
static const char *find_forwarded_host(const struct forwarded *forwarded)
{
    const char *host = header_last_item(&forwarded->received, "host");
    const char *original = header_last_item(&forwarded->received, "x-forwarded-host");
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
    bool is_host = strcmp(name, "host") == 0;
    const char *host = !is_host                ? NULL
                       : forwarded->host.start ? forwarded->host.start
                                               : find_forwarded_host(forwarded);

    if (!host)
        return forwarded->received.next_header(forwarded->received.context, name, cursor, value);
    *value = forwarded->host.start ? forwarded->host : text_of(host);
    return (*cursor)++ == 0;
}

/* Returns false if the value differs from one that was found before. */
static bool agree(ratemap_text *found, const char *value)
{
    bool is_same = !found->start || strcmp(found->start, value) == 0;

    *found = text_of(value);
    return is_same;
}

static bool find_header(const ratemap_http_request *request, const char *name, ratemap_text *found)
{
    ratemap_text value;

    for (size_t cursor = 0; request->next_header(request->context, name, &cursor, &value);) {
        if (!agree(found, value.start))
            return false;
    }
    return true;
}

/* ingress-nginx joins the scheme, its client's Host and the target. That Host can hold "?" or "#",
 * but not "/". Other servers put a bare path in this header, which is ignored. */
static bool find_url(const ratemap_http_request *request, ratemap_text *host, ratemap_text *target)
{
    ratemap_text url = {NULL, 0};

    if (!find_header(request, "x-original-url", &url))
        return false;

    const char *slashes = url.start && url.start[0] != '/' ? strstr(url.start, "://") : NULL;
    if (!slashes)
        return true;
    host->start = slashes + strlen("://");
    host->length = strcspn(host->start, "/");
    return agree(target, host->start + host->length);
}

/* A proxy sets some of these headers, and forwards whatever its client sent as the others. All
 * their lines must therefore agree. */
static bool read_headers(struct forwarded *forwarded)
{
    const ratemap_http_request *received = &forwarded->received;
    ratemap_http_request *original = &forwarded->original;

    original->next_header = next_original_header;
    original->context = forwarded;
    if (!find_header(received, "x-forwarded-method", &original->method) ||
        !find_header(received, "x-original-method", &original->method) ||
        !find_header(received, "x-forwarded-uri", &original->target) ||
        !find_header(received, "x-original-uri", &original->target))
        return false;

    /* Beside another target, the URL may be the client's own, so its host must agree too. */
    ratemap_text *host = original->target.start ? &original->host : &forwarded->host;
    return find_url(received, host, &original->target) && original->method.length > 0 &&
           original->target.length > 0;
}

/* libevent does not keep the name of a method that it does not know. */
static const char *method_name(enum evhttp_cmd_type method)
{
    static const char *const names[] = {"GET",     "POST",  "HEAD",    "PUT",  "DELETE",
                                        "OPTIONS", "TRACE", "CONNECT", "PATCH"};
    size_t bit = (size_t)__builtin_ctz(method);

    return bit < COUNT_OF(names) ? names[bit] : "UNKNOWN";
}

const char *forwarded_read(struct forwarded *forwarded)
{
    struct evhttp_request *request = forwarded->request;

    forwarded->original = forwarded->received = request_describe(request);
    if (is_ext_authz(request)) {
        forwarded->original.method = text_of(method_name(evhttp_request_get_command(request)));
        forwarded->original.target = text_of(evhttp_request_get_uri(request) + strlen(AUTH_PATH));
        return NULL;
    }
    return read_headers(forwarded)
               ? NULL
               : "the proxy must set X-Forwarded-Method and X-Forwarded-Uri, or X-Original-Method "
                 "and X-Original-URI or X-Original-URL; where several are given they must agree";
}
