#include "support/http_request.h"

#include <string.h>

#include "support/criterion_helpers.h"

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    const struct request_spec *spec = context;
    size_t length = strlen(name);

    while (*cursor < COUNT_OF(spec->headers) && spec->headers[*cursor]) {
        const char *line = spec->headers[(*cursor)++];
        if (strncmp(line, name, length) == 0 && line[length] == ':') {
            *value = (ratemap_text){line + length + 1, strlen(line + length + 1)};
            return true;
        }
    }
    return false;
}

static ratemap_text text_or(const char *text, const char *otherwise)
{
    text = text ? text : otherwise;
    return (ratemap_text){text, strlen(text)};
}

ratemap_http_request request_of(const struct request_spec *spec)
{
    return (ratemap_http_request){
        .size = sizeof(ratemap_http_request),
        .method = text_or(spec->method, "GET"),
        .target = text_or(spec->target, "/"),
        .peer_text = text_or(spec->peer, "192.0.2.7"),
        .next_header = next_header,
        .context = (void *)spec,
        .mount = text_or(spec->mount, ""),
        .other_target = text_or(spec->other_target, ""),
        .host = text_or(spec->host, ""),
        .body = spec->body ? text_or(spec->body, "") : (ratemap_text){0},
        .flags = spec->flags,
    };
}

ratemap_http_response response_of(int status, const struct request_spec *spec)
{
    return (ratemap_http_response){sizeof(ratemap_http_response), status, 0, next_header,
                                   (void *)spec};
}

static ratemap_match match;

const ratemap_match *last_match(void)
{
    return &match;
}

int match_request(ratemap *map, struct request_spec spec)
{
    ratemap_http_request request = request_of(&spec);
    return ratemap_route_match(map, &request, &match);
}

const char *route_for(ratemap *map, struct request_spec spec)
{
    cr_assert_eq(match_request(map, spec), RATEMAP_OK);
    return match.route ? ratemap_route_name(match.route) : "";
}

const char *keys_for(ratemap *map, struct request_spec spec)
{
    static char keys[sizeof match.keys + RATEMAP_ROUTE_POLICIES_MAX];
    int status = match_request(map, spec);
    char *end = keys;

    if (status == RATEMAP_ERR_KEY)
        return "refused";
    cr_assert_eq(status, RATEMAP_OK);
    for (size_t i = 0; i < match.count; i++) {
        if (i > 0)
            *end++ = ' ';
        end = mempcpy(end, match.requests[i].key, match.requests[i].key_len);
    }
    *end = '\0';
    return keys;
}

int check_request(ratemap *map, struct request_spec spec, ratemap_decision *out)
{
    int status = match_request(map, spec);
    return status == RATEMAP_OK ? ratemap_route_check(&match, out, NULL) : status;
}
