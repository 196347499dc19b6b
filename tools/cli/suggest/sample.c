#include "suggest/sample.h"

#include <stdlib.h>

#include "output.h"
#include "replay/alloc.h"
#include "replay/text.h"

bool sample_init(struct sample *sample)
{
    ratemap_error error;

    *sample = (struct sample){0};
    sample->addresses = ratemap_open_text("[ratemap]\ndenial_log = off\n[http]\nipv6_prefix = "
                                          "128\n[policy p]\nlimit = 1/s\nkeys = 1\n",
                                          &error);
    return sample->addresses || print_lib_error(&error);
}

void sample_free(struct sample *sample)
{
    ratemap_close(sample->addresses);
    client_table_free(&sample->targets);
    client_table_free(&sample->peers);
    client_table_free(&sample->forwarded_for);
    free(sample->target_counts);
    free(sample->peer_counts);
    free(sample->requests);
}

static enum answer answer_of(int status)
{
    switch (status) {
    case 302:
    case 303:
        return ANSWER_REDIRECT;
    case 401:
        return ANSWER_UNAUTHORIZED;
    case 301:
    case 308:
    case 400:
    case 404:
    case 405:
    case 410:
    case 444:
    case 501:
        return ANSWER_NO_SUCH_PATH;
    default:
        return status == NO_STATUS || status / 100 == 2 ? ANSWER_SUCCESS : ANSWER_OTHER;
    }
}

static ratemap_text head_of(ratemap_text text)
{
    return (ratemap_text){text.start,
                          text.length < RATEMAP_KEY_MAX ? text.length : RATEMAP_KEY_MAX};
}

static uint32_t add_target(struct sample *sample, const struct log_entry *entry, int status)
{
    ratemap_text path = head_of(entry->target);
    const char *query = memchr(path.start, '?', path.length);
    bool is_post = entry->method.length == 4 && strncasecmp(entry->method.start, "POST", 4) == 0;
    size_t known = sample->targets.count;

    path.length = query ? (size_t)(query - path.start) : path.length;

    uint32_t index = client_table_add(&sample->targets, is_post ? TARGET_POST : TARGET_OTHER, path);
    sample->target_counts = array_reserve(sample->target_counts, &sample->target_capacity,
                                          sample->targets.count, sizeof *sample->target_counts);
    if (index == known)
        sample->target_counts[index] = (struct target_counts){0};
    sample->target_counts[index].answers[answer_of(status)]++;
    return index;
}

static uint32_t add_peer(struct sample *sample, const struct log_entry *entry,
                         ratemap_text forwarded_for)
{
    char address[RATEMAP_ADDRESS_KEY_SIZE];
    ratemap_text peer = head_of(entry->peer);
    size_t known = sample->peers.count;

    if (ratemap_address_text_key(sample->addresses, peer, address) > 0)
        peer = (ratemap_text){address, strcspn(address, "/")};

    uint32_t index = client_table_add(&sample->peers, 0, peer);
    sample->peer_counts = array_reserve(sample->peer_counts, &sample->peer_capacity,
                                        sample->peers.count, sizeof *sample->peer_counts);
    if (index == known)
        sample->peer_counts[index] = (struct peer_counts){0};
    sample->peer_counts[index].requests++;

    /* A server that has resolved the header itself logs one of its hops as the peer. */
    sample->peer_counts[index].forwarded +=
        forwarded_for.length > 0 &&
        (peer.length == 0 ||
         !memmem(forwarded_for.start, forwarded_for.length, peer.start, peer.length));
    return index;
}

/* Only the end of the last line is kept, because proxies append to it. */
static ratemap_text read_forwarded_for(struct log_entry *entry)
{
    const struct logged_header *header;
    ratemap_text list = TEXT_OF("");

    for (size_t cursor = 0; (header = log_entry_next_header(entry, "x-forwarded-for", &cursor));)
        list = header->value;
    return is_address(last_hop(list)) ? text_from(list, list.length - head_of(list).length)
                                      : TEXT_OF("");
}

void sample_add(void *context, struct log_parser *parser)
{
    struct sample *sample = context;
    struct log_entry *entry = &parser->entry;
    struct logged_response response = log_response_read(parser);
    ratemap_text forwarded_for = read_forwarded_for(entry);

    sample->requests = array_reserve(sample->requests, &sample->request_capacity,
                                     sample->request_count + 1, sizeof *sample->requests);
    sample->requests[sample->request_count++] = (struct sampled_request){
        .time_ns = entry->time_ns,
        .start_ns = response.start_ns,
        .end_ns = response.end_ns,
        .peer = add_peer(sample, entry, forwarded_for),
        .forwarded_for = client_table_add(&sample->forwarded_for, 0, forwarded_for),
        .target = add_target(sample, entry, response.status),
        .status = response.status,
    };
    sample->denied_live += response.status == STATUS_DENIED;
    coverage_count_request(&sample->coverage, entry);
}

uint64_t sample_replay(const struct sample *sample, struct traffic *traffic)
{
    struct log_entry *entry = xcalloc(1, sizeof *entry);
    uint64_t skipped = 0;

    for (size_t i = 0; i < sample->request_count; i++) {
        const struct sampled_request *request = &sample->requests[i];
        struct logged_response response = {NO_DURATION, request->start_ns, request->end_ns,
                                           request->status, NULL};

        log_entry_clear(entry);
        entry->time_ns = request->time_ns;
        entry->peer = string_at(&sample->peers, request->peer);
        entry->method =
            text_of(sample->targets.all[request->target].policy == TARGET_POST ? "POST" : "GET");
        entry->target = string_at(&sample->targets, request->target);
        log_entry_add_header(entry, TEXT_OF("x-forwarded-for"),
                             string_at(&sample->forwarded_for, request->forwarded_for),
                             HEADER_LINE);
        skipped += traffic_add(traffic, entry, &response) != NULL;
    }
    free(entry);
    return skipped;
}
