/* Sending an answer. */
#pragma once

#include "json.h"
#include "serve/worker.h"
#include "text.h"

enum { HTTP_TOO_MANY_REQUESTS = 429 };

/* These take over `body`. JSON is sent as one line. */
void reply_text(const struct worker *worker, struct evhttp_request *request, int status,
                const char *type, struct text_buffer *body);
void reply_json(const struct worker *worker, struct evhttp_request *request, int status,
                json_object *body);
void reply_decision(const struct worker *worker, struct evhttp_request *request, int status,
                    const ratemap_decision *decision, json_object *body);

void reply_error(const struct worker *worker, struct evhttp_request *request, int status,
                 const char *message);
