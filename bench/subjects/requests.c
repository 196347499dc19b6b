/* A whole HTTP check: ratemap_route_match and ratemap_route_check, with a client for each key. */
#include <err.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "runner/support.h"
#include "subjects/built_in.h"
#include "subjects/records.h"

static const struct job *job;
static ratemap *map;
static struct sockaddr_in *peers;

static void open_site(const struct job *given)
{
    ratemap_error error;

    job = given;
    map = ratemap_open_text(job->policy, &error);
    if (!map)
        errx(EXIT_FAILURE, "%s", error.message);
    load_records(map, job);
}

static void find_peers(const struct key *keys, size_t count)
{
    free(peers);
    peers = allocate(count, sizeof *peers);
    for (size_t i = 0; i < count; i++)
        peers[i] = (struct sockaddr_in){
            AF_INET, .sin_addr.s_addr = htonl(client_address(job, number_of_key(&keys[i])))};
}

static size_t check_requests(const struct key *keys, size_t count)
{
    static ratemap_match match;
    ratemap_http_request request = {sizeof request, .method = {"GET", 3}, .target = {"/a", 2}};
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
    free(peers);
}

static const struct usage usages[] = {
    {"decision", .check = check_requests, .prepare = find_peers},
    {0},
};

const struct subject requests_subject = {"requests", usages, open_site, .close = close_site};
