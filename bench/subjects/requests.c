/* A whole HTTP check: ratemap_route_match and ratemap_route_check, with a client for each key. */
#include <err.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "subjects/built_in.h"
#include "subjects/clients.h"
#include "subjects/records.h"

static ratemap *map;

static bool is_banned(const struct sockaddr_in *peer)
{
    static ratemap_match match;
    ratemap_http_request request = {sizeof request, .target = {"/a", 2},
                                    .peer = (const struct sockaddr *)peer};

    return ratemap_route_match(map, &request, &match) == RATEMAP_OK &&
           ratemap_route_peek(&match, NULL, NULL) == RATEMAP_DENIED;
}

/* Clients that must be admitted come from the same address space as the blocklist. */
static void open_site(const struct job *job)
{
    ratemap_error error;

    map = ratemap_open_text(job->policy, &error);
    if (!map)
        errx(EXIT_FAILURE, "%s", error.message);
    load_records(map, job);
    clients_choose(job->keys, job->denied ? 0 : job->records, job->denied ? NULL : is_banned);
}

static size_t check_requests(const struct key *keys, size_t count)
{
    static ratemap_match match;
    ratemap_http_request request = {sizeof request, .method = {"GET", 3}, .target = {"/a", 2}};
    const struct sockaddr_in *peers = clients_of_interval();
    ratemap_decision decision;
    size_t admitted = 0;

    (void)keys;
    for (size_t i = 0; i < count; i++) {
        request.peer = (const struct sockaddr *)&peers[i];

        int status = ratemap_route_match(map, &request, &match);
        if (status < 0 || match.count != 1 ||
            (status = ratemap_route_check(&match, &decision, NULL)) < 0)
            errx(EXIT_FAILURE, "a request failed, or matched no limit");
        admitted += status == RATEMAP_OK;
    }
    return admitted;
}

static void close_site(struct tally seen)
{
    (void)seen;
    ratemap_close(map);
    clients_free();
}

static const struct usage usages[] = {
    {"decision", .check = check_requests, .prepare = clients_prepare},
    {0},
};

const struct subject requests_subject = {"requests", usages, open_site, .close = close_site};
