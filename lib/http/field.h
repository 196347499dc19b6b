/* A value that a client sends in a header, a cookie or the query. */
#pragma once

#include "http/request.h"
#include "config/route.h"

enum coding { CODING_NONE, CODING_PERCENT, CODING_FORM };

struct field {
    struct span text; /* empty if it is missing */
    enum coding coding;
};

/* False if a header or a parameter has two different values: applications differ in which they
 * take, so a client could show us one and them the other. Browsers do send two cookies of one name,
 * and those count as missing. */
bool field_find(const ratemap_http_request *request, struct span query, const struct key_part *part,
                struct field *field);

/* Takes one decoded byte from a field that is not empty. */
char field_take(struct field *field);
