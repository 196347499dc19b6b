#include "serve/request.h"

#include <assert.h>
#include <event2/keyvalq_struct.h>
#include <string.h>
#include <sys/queue.h>

/* The cursor is the line that was last given. */
static bool next_header(void *headers, const char *name, size_t *cursor, ratemap_text *value)
{
    struct evkeyval *line = TAILQ_FIRST((struct evkeyvalq *)headers), *last;

    static_assert(sizeof(struct evkeyval *) == sizeof *cursor, "a cursor holds a pointer");
    memcpy(&last, cursor, sizeof *cursor);
    for (line = last ? TAILQ_NEXT(last, next) : line; line; line = TAILQ_NEXT(line, next)) {
        if (evutil_ascii_strcasecmp(line->key, name) == 0) {
            memcpy(cursor, &line, sizeof *cursor);
            *value = (ratemap_text){line->value, strlen(line->value)};
            return true;
        }
    }
    return false;
}

ratemap_http_request request_describe(struct evhttp_request *request)
{
    return (ratemap_http_request){
        .size = sizeof(ratemap_http_request),
        .peer = evhttp_connection_get_addr(evhttp_request_get_connection(request)),
        .next_header = next_header,
        .context = evhttp_request_get_input_headers(request),
        .flags = RATEMAP_NOWAIT,
    };
}
