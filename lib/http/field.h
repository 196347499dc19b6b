/* Finds the value of a header, a cookie, a query parameter or a bearer token. */
#pragma once

#include "config/route.h"
#include "http/request.h"

enum coding { CODING_NONE, CODING_PERCENT, CODING_FORM };

struct field {
    struct span text; /* empty if it is missing */
    enum coding coding;
};

/* Returns false if a header or a parameter has two different values. Applications differ in
 * which one they use, so a client could get one limited and the other served. Browsers do send
 * two cookies with one name, so such a cookie counts as missing instead.
 * The value may be written to `buffer`. */
bool field_find(const ratemap_http_request *request, struct span query, const struct key_part *part,
                char buffer[RATEMAP_KEY_MAX], struct field *field);

/* Removes and returns one decoded byte. The field must not be empty. */
char field_take(struct field *field);

/* Compares the decoded values. */
bool fields_are_equal(struct field a, struct field b);
