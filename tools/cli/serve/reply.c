#include "serve/reply.h"

#include <event2/buffer.h>
#include <stdio.h>
#include <stdlib.h>

void reply_text(const struct worker *worker, struct evhttp_request *request, int status,
                const char *type, struct text_buffer *body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    char number[16];

    snprintf(number, sizeof number, "%d", worker->number);
    evhttp_add_header(headers, "X-Ratemap-Worker", number);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    if (worker->is_stopping)
        evhttp_add_header(headers, "Connection", "close");

    /* libevent would send a body after HEAD too, and it has no phrase for 429. */
    if (!text_buffer_close(body))
        status = HTTP_SERVUNAVAIL;
    else if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body->text, body->length);
    free(body->text);
    evhttp_send_reply(request, status,
                      status == HTTP_TOO_MANY_REQUESTS ? "Too Many Requests" : NULL, NULL);
}

void reply_json(const struct worker *worker, struct evhttp_request *request, int status,
                json_object *body)
{
    struct text_buffer text;

    if (text_buffer_open(&text))
        json_write(text.file, body);
    json_object_put(body);
    reply_text(worker, request, status, "application/json", &text);
}

void reply_decision(const struct worker *worker, struct evhttp_request *request, int status,
                    const ratemap_decision *decision, json_object *body)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    size_t count = ratemap_headers(decision, headers, RATEMAP_HEADERS_MAX);

    for (size_t i = 0; i < count; i++)
        evhttp_add_header(evhttp_request_get_output_headers(request), headers[i].name,
                          headers[i].value);
    reply_json(worker, request, status, body);
}

void reply_error(const struct worker *worker, struct evhttp_request *request, int status,
                 const char *message)
{
    json_object *body = json_object_new_object();

    json_add_text(body, "error", message);
    reply_json(worker, request, status, body);
}
