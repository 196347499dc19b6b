#include "serve/query.h"

#include <event2/http.h>
#include <stdlib.h>
#include <string.h>

static struct parameter decode(const char *text, size_t length)
{
    struct parameter decoded = {0};
    char *encoded = strndup(text, length);

    decoded.value = encoded ? evhttp_uridecode(encoded, 1, &decoded.length) : NULL;
    free(encoded);
    return decoded;
}

bool query_next(const char **query, struct parameter *name, struct parameter *value)
{
    size_t length = strcspn(*query, "&"), name_length = strcspn(*query, "=&");
    size_t skipped = name_length + (length > name_length);

    *name = decode(*query, name_length);
    *value = decode(*query + skipped, length - skipped);
    *query += length + ((*query)[length] == '&');
    return name->value && value->value;
}

bool query_get(const char *query, const char *name, struct parameter *parameter)
{
    size_t name_length = strlen(name);

    *parameter = (struct parameter){0};
    while (query && *query) {
        size_t length = strcspn(query, "&");
        if (strcspn(query, "=&") == name_length && memcmp(query, name, name_length) == 0) {
            size_t skipped = name_length + (length > name_length);
            if (parameter->value)
                return false;
            *parameter = decode(query + skipped, length - skipped);
        }
        query += length + (query[length] == '&');
    }
    return true;
}
