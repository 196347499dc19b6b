/* Sends responses. JSON is sent as one line. */
#include <event2/buffer.h>
#include <stdlib.h>

#include "serve/server.h"

void reply_text(const struct server *server, struct evhttp_request *request, int status,
                const char *type, struct text_buffer *body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    char number[16];

    snprintf(number, sizeof number, "%d", server->number);
    evhttp_add_header(headers, "X-Ratemap-Worker", number);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");

    /* libevent does not read the body of an unusual method, and would take it for a request. */
    if (server->is_stopping || !(evhttp_request_get_command(request) & USUAL_METHODS))
        evhttp_add_header(headers, "Connection", "close");

    /* libevent would send a body even for HEAD, and has no reason phrase for 429. */
    if (!text_buffer_close(body))
        status = HTTP_SERVUNAVAIL;
    else if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body->text, body->length);
    free(body->text);
    evhttp_send_reply(request, status, status == 429 ? "Too Many Requests" : NULL, NULL);
}

void reply_add_headers(struct evhttp_request *request, const ratemap_worker_check *check)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    size_t count =
        check ? ratemap_worker_headers(check, check->wait_ns, headers, RATEMAP_HEADERS_MAX) : 0;

    for (size_t i = 0; i < count; i++)
        evhttp_add_header(evhttp_request_get_output_headers(request), headers[i].name,
                          headers[i].value);
}

void reply_check(const struct server *server, struct evhttp_request *request, int status,
                 const ratemap_worker_check *check, json_object *body)
{
    struct text_buffer text;

    reply_add_headers(request, check);
    if (text_buffer_open(&text))
        json_write(text.file, body);
    json_object_put(body);
    reply_text(server, request, status, "application/json", &text);
}

void reply_error(const struct server *server, struct evhttp_request *request, int status,
                 const char *message)
{
    json_object *body = json_object_new_object();

    json_add_text(body, "error", message);
    reply_check(server, request, status, NULL, body);
}
