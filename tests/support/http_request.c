#include "support/http_request.h"

#include <string.h>

#include "support/support.h"

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    const struct sent *sent = context;
    size_t length = strlen(name);

    while (*cursor < COUNT_OF(sent->headers) && sent->headers[*cursor]) {
        const char *line = sent->headers[(*cursor)++];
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

ratemap_http_request request_of(const struct sent *sent)
{
    return (ratemap_http_request){
        .size = sizeof(ratemap_http_request),
        .method = text_or(sent->method, "GET"),
        .target = text_or(sent->target, "/"),
        .peer_text = text_or(sent->peer, "192.0.2.7"),
        .next_header = next_header,
        .context = (void *)sent,
    };
}

static ratemap_match match;

static int match_sent(ratemap *map, const struct sent *sent)
{
    ratemap_http_request request = request_of(sent);
    return ratemap_route_match(map, &request, &match);
}

const char *route_for(ratemap *map, struct sent sent)
{
    cr_assert_eq(match_sent(map, &sent), RATEMAP_OK);
    return match.route ? ratemap_route_name(match.route) : "";
}

const char *keys_for(ratemap *map, struct sent sent)
{
    static char keys[sizeof match.keys + RATEMAP_ROUTE_POLICIES_MAX];
    int status = match_sent(map, &sent);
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

int check_sent(ratemap *map, struct sent sent, ratemap_decision *out)
{
    int status = match_sent(map, &sent);
    return status == RATEMAP_OK ? ratemap_route_check(&match, out, NULL) : status;
}
