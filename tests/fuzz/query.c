/* Fuzzes the query string and policy list parsers, and checks that any key survives URL encoding.
 */
#include <event2/http.h>

#include "fuzz.h"
#include "policy_list.h"
#include "serve/query.h"

static void read_policies(const char *names)
{
    static ratemap *map;
    static struct policy_list list;
    size_t commas = 0;

    if (!map)
        map = ratemap_open_text("[policy a]\nlimit=1/s\nkeys=1\n[policy b.c]\nlimit=1/s\nkeys=1",
                                NULL);
    for (const char *at = names; *at; at++)
        commas += *at == ',';
    if (policy_list_find(&list, map, names))
        REQUIRE(list.count == commas + 1 && strspn(names, "ab.c,") == strlen(names));
    else
        REQUIRE(list.error[0]);
}

static void read_back(const uint8_t *key, size_t length)
{
    char *encoded = evhttp_uriencode((const char *)key, (ev_ssize_t)length, 1), *query;
    struct parameter found;

    REQUIRE(encoded && asprintf(&query, "keys=1&key=%s&monkey=2", encoded) > 0);
    REQUIRE(query_get(query, "key", &found) && found.value);
    REQUIRE(found.length == length && memcmp(found.value, key, length) == 0);
    free(found.value);
    free(query);
    free(encoded);
}

static void read_all(const char *query)
{
    while (*query) {
        const char *start = query;
        struct parameter name, value;

        REQUIRE(query_next(&query, &name, &value) && query > start);
        REQUIRE(name.length + value.length <= (size_t)(query - start));
        free(name.value);
        free(value.value);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_copy(data, size);
    struct parameter found;

    if (query_get(text, "key", &found) && found.value)
        REQUIRE(found.length <= size && found.value[found.length] == '\0');
    free(found.value);
    read_all(text);
    read_policies(text);
    read_back(data, size);
    free(text);
    return 0;
}
