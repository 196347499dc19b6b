/* Finds the client's request in a proxy's request to /auth. */
#pragma once

#include "serve/server.h"

struct forwarded {
    struct server *server;
    struct evhttp_request *request;
    ratemap_http_request received; /* the proxy's own request */
    ratemap_http_request original; /* its client's, which points to this struct */
    ratemap_text host;             /* from X-Original-URL, if only that has the target */
};

/* Fills the fields after the first two. Returns NULL, or what is wrong with the request. */
const char *forwarded_read(struct forwarded *forwarded);

/* Whether the method, the rest of the path and the query are those of Envoy's client. */
bool is_ext_authz(struct evhttp_request *request);

/* Whether the proxy has put NAME=VALUE in its query. */
bool auth_has_option(struct evhttp_request *request, const char *name, const char *value);

/* Returns the last item or "", because a proxy that appends leaves its client's text first. */
const char *header_last_item(const ratemap_http_request *request, const char *name);
