/* The key parts that are in a request's body. A body that could hide such a part is refused. */
#pragma once

#include "http/field.h"
#include "http/json.h"

/* Zero it before use, and call body_close afterwards. */
struct body {
    bool is_open;
    bool is_known; /* the caller has given it */
    uint8_t type;  /* BODY_FORM or BODY_JSON; 0 if it is empty or not known */
    struct json *json;
};

/* Checks the body for a route whose keys read these `types`. Returns RATEMAP_OK, _NEEDS_BODY or an
 * error. */
int body_open(struct body *body, const ratemap_http_request *request, unsigned types);

static inline void body_close(struct body *body)
{
    if (unlikely(body->json))
        json_free(body->json);
}

/* Like field_find, for a form: or json: part. */
bool body_find(const struct body *body, const ratemap_http_request *request, struct span query,
               const struct key_part *part, char buffer[RATEMAP_KEY_MAX], struct field *field);
