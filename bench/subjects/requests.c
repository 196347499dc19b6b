/* A whole HTTP check: ratemap_route_match and ratemap_route_check, with a client for each key. */
#include <err.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "runner/support.h"
#include "subjects/built_in.h"
#include "subjects/records.h"

static ratemap *map;
static struct sockaddr_in *clients; /* by the number of the key */
static struct sockaddr_in *peers;   /* of the next interval */

static struct sockaddr_in peer_numbered(uint64_t number)
{
    return (struct sockaddr_in){AF_INET, .sin_addr.s_addr = htonl(address_numbered(number))};
}

static bool is_banned(struct sockaddr_in peer)
{
    static ratemap_match match;
    ratemap_http_request request = {sizeof request, .target = {"/a", 2},
                                    .peer = (const struct sockaddr *)&peer};

    return ratemap_route_match(map, &request, &match) == RATEMAP_OK &&
           ratemap_route_peek(&match, NULL, NULL) == RATEMAP_DENIED;
}

/* Clients that must be admitted come from the same address space as the blocklist. */
static void open_site(const struct job *job)
{
    ratemap_error error;
    uint64_t next = job->denied ? 0 : job->records;

    map = ratemap_open_text(job->policy, &error);
    if (!map)
        errx(EXIT_FAILURE, "%s", error.message);
    load_records(map, job);
    clients = allocate(job->keys, sizeof *clients);
    for (uint64_t number = 0; number < job->keys; number++) {
        do
            clients[number] = peer_numbered(next++);
        while (!job->denied && is_banned(clients[number]));
    }
}

static void find_peers(const struct key *keys, size_t count)
{
    free(peers);
    peers = allocate(count, sizeof *peers);
    for (size_t i = 0; i < count; i++)
        peers[i] = clients[number_of_key(&keys[i])];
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
    free(clients);
    free(peers);
}

static const struct usage usages[] = {
    {"decision", .check = check_requests, .prepare = find_peers},
    {0},
};

const struct subject requests_subject = {"requests", usages, open_site, .close = close_site};
