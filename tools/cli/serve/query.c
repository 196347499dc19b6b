#include "serve/query.h"

#include <event2/http.h>
#include <stdlib.h>
#include <string.h>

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
            char *encoded = strndup(query + skipped, length - skipped);
            parameter->value = encoded ? evhttp_uridecode(encoded, 1, &parameter->length) : NULL;
            free(encoded);
        }
        query += length + (query[length] == '&');
    }
    return true;
}
