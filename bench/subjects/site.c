/* A whole request through the worker layer, as a server makes it: begin, and if the routes need it,
 * respond with 200 and end. The policy text may name a list of `records` networks as LIST_PATH. */
#include <err.h>
#include <netinet/in.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "subjects/built_in.h"
#include "subjects/clients.h"
#include "subjects/records.h"

#define LIST_FD 100 /* LIST_PATH in driver/site.py */

static ratemap_worker *worker;
static struct {
    const char *name;
    ratemap_text value;
} headers[] = {{"host", {"shop.example", 12}}, {"user-agent", {0}}};

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    (void)context;
    while (*cursor < sizeof headers / sizeof *headers) {
        size_t index = (*cursor)++;

        if (name[0] == headers[index].name[0] && strcmp(name, headers[index].name) == 0) {
            *value = headers[index].value;
            return true;
        }
    }
    return false;
}

static void *from_pool(void *context, size_t size)
{
    static alignas(16) char pool[4096];

    (void)context;
    return size <= sizeof pool ? pool : NULL;
}

static ratemap_http_request http = {sizeof http,
                                    {"GET", 3},
                                    .next_header = next_header,
                                    .flags = RATEMAP_NOWAIT | RATEMAP_BODY_ON_DEMAND |
                                             RATEMAP_SEES_RESPONSE};

static const ratemap_worker_check *serve(const struct sockaddr_in *peer)
{
    static const ratemap_worker_request request = {sizeof request, &http, .allocate = from_pool};
    static const ratemap_http_response response = {sizeof response, .status = 200};
    ratemap_worker_check *check;

    http.peer = (const struct sockaddr *)peer;
    if (ratemap_worker_begin(worker, &request, &check, NULL) != RATEMAP_OK || !check)
        errx(EXIT_FAILURE, "a request failed, or matched no route");
    if (check->needs_response)
        ratemap_worker_respond(check, &response);
    if (check->needs_end)
        ratemap_worker_end(check, 0);
    return check;
}

/* An exempt client would skip the check, which would make a long list look cheap. */
static bool is_exempt(const struct sockaddr_in *peer)
{
    const ratemap_worker_check *check = serve(peer);

    for (size_t i = 0; i < check->count; i++) {
        if (strcmp(ratemap_policy_name(check->requests[i].policy), "bench") == 0)
            return false;
    }
    return true;
}

static void write_list(uint64_t count)
{
    FILE *file = tmpfile();

    if (!file)
        err(EXIT_FAILURE, "tmpfile");
    for (uint64_t number = 0; number < count; number++)
        print_network(file, number);
    if (dup2(fileno(file), LIST_FD) < 0 || fclose(file) != 0)
        err(EXIT_FAILURE, "cannot write the list");
}

static void open_site(const struct job *job)
{
    ratemap_error error;

    write_list(job->records);

    ratemap *map = ratemap_open_text(job->policy, &error);
    if (!map)
        errx(EXIT_FAILURE, "%s", error.message);
    worker = ratemap_worker_create(
        &(ratemap_worker_options){sizeof(ratemap_worker_options), .map = map});
    http.target = (ratemap_text){job->resource, strlen(job->resource)};
    headers[1].value = (ratemap_text){job->user_agent, strlen(job->user_agent)};
    clients_choose(job->keys, job->records, is_exempt);
}

static size_t serve_each(const struct key *keys, size_t count)
{
    const struct sockaddr_in *peers = clients_of_interval();
    size_t admitted = 0;

    (void)keys;
    for (size_t i = 0; i < count; i++)
        admitted += serve(&peers[i])->outcome == RATEMAP_OUTCOME_PASSED;
    return admitted;
}

static void close_site(struct tally seen)
{
    (void)seen;
    ratemap_worker_close(worker);
    clients_free();
    close(LIST_FD);
}

static const struct usage usages[] = {
    {"decision", .check = serve_each, .prepare = clients_prepare},
    {0},
};

const struct subject site_subject = {"site", usages, open_site, .close = close_site};
