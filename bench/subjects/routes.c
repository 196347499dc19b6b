/* ratemap_route_match alone, for a request that must match the route named "wanted". */
#include <err.h>
#include <netinet/in.h>
#include <ratemap.h>
#include <stdlib.h>
#include <string.h>

#include "subjects/built_in.h"

static ratemap *map;
static const char *target;

static void open_routes(const struct job *job)
{
    ratemap_error error;

    map = ratemap_open_text(job->policy, &error);
    if (!map)
        errx(EXIT_FAILURE, "%s", error.message);
    target = job->resource;
}

static size_t match_each(const struct key *keys, size_t count)
{
    static ratemap_match match;
    const struct sockaddr_in peer = {AF_INET, .sin_addr.s_addr = htonl(0xc0000207)};
    const ratemap_http_request request = {sizeof request, .method = {"GET", 3},
                                          .target = {target, strlen(target)},
                                          .peer = (const struct sockaddr *)&peer};
    size_t matched = 0;

    (void)keys;
    for (size_t i = 0; i < count; i++)
        matched += ratemap_route_match(map, &request, &match) == RATEMAP_OK && match.count == 1;
    return match.route && strcmp(ratemap_route_name(match.route), "wanted") == 0 ? matched : 0;
}

static void close_routes(struct tally seen)
{
    (void)seen;
    ratemap_close(map);
}

static const struct usage usages[] = {{"verdict", .check = match_each}, {0}};

const struct subject routes_subject = {"routes", usages, open_routes, .close = close_routes};
