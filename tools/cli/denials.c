/* The operation that lists the denial log, once or continuously. */
#include "denials.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "array.h"
#include "output.h"
#include "wall_time.h"

#define FOLLOW_INTERVAL_NS (500 * NS_PER_MS)

void print_denial(const ratemap_denial *denial, int64_t offset_ns)
{
    struct number_text first = format_wall_time(denial->first_ns + offset_ns);
    struct number_text last = format_wall_time(denial->last_ns + offset_ns);

    printf("denied %" PRIu64 " time%s (%s), %s", denial->count, denial->count == 1 ? "" : "s",
           ratemap_reason_name(denial->reason), first.text);
    if (strcmp(first.text, last.text) != 0)
        printf(" to %s", last.text);
    putchar('\n');
}

json_object *json_for_denial(const ratemap_denial *denial, int64_t offset_ns)
{
    json_object *object = json_object_new_object();

    json_add_text(object, "policy", denial->policy);
    json_add_bytes(object, "key", denial->key.start, denial->key.length);
    json_add_flag(object, "digest", denial->is_digest);
    json_add_text(object, "reason", ratemap_reason_name(denial->reason));
    json_add_seconds(object, "first", denial->first_ns + offset_ns);
    json_add_seconds(object, "last", denial->last_ns + offset_ns);
    json_add_count(object, "count", denial->count);
    return object;
}

struct forwarding {
    void (*report)(const ratemap_denial *denial, void *context);
    void *context;
};

static void forward_if_in_policy(const ratemap_denial *denial, void *context)
{
    const struct forwarding *forwarding = context;

    if (denial->policy)
        forwarding->report(denial, forwarding->context);
}

bool find_denials(struct operation *operation, ratemap_query query,
                  void (*report)(const ratemap_denial *denial, void *context), void *context)
{
    char address[RATEMAP_ADDRESS_KEY_SIZE];
    ratemap_text routed = routed_key(operation->map, query.key, address);
    int status = RATEMAP_OK;

    /* Both keys select the denials of a banned address, which must be reported once. */
    query.size = sizeof query;
    if (!text_equals(routed, query.key))
        status = ratemap_denial_list(operation->map, &query, forward_if_in_policy,
                                     &(struct forwarding){report, context});
    query.key = routed;
    if (status >= 0)
        status = ratemap_denial_list(operation->map, &query, report, context);
    return operation_check(operation, status);
}

void note_missing_denials(struct operation *operation, ratemap_policy *policy)
{
    ratemap_record_stats stats = {.size = sizeof stats};
    ratemap_policy *each;

    if (ratemap_region_record_stats(operation->map, &stats) == RATEMAP_OK && !stats.denial_log) {
        operation_note(operation, "the region has no denial log; `ratemap apply` adds one, unless "
                                  "the policy file has denial_log = off");
        return;
    }
    for (size_t i = 0; (each = ratemap_policy_at(operation->map, i)); i++) {
        ratemap_policy_info info = {.size = sizeof info};

        if ((!policy || each == policy) && ratemap_policy_describe(each, &info) == RATEMAP_OK &&
            !info.record_keys)
            operation_note(operation, "policy %s has record_keys = false, so it logs no denials",
                           ratemap_policy_name(each));
    }
}

struct hashes {
    uint64_t *list;
    size_t count, allocated;
};

struct listing {
    struct operation *operation;
    int64_t offset_ns;
    int policy_width;
    bool has_heading;
    json_object *array; /* NULL for text, and for --follow */

    /* --follow prints an entry unless the previous pass saw it with the same count. */
    struct hashes previous, current;
    bool is_out_of_memory;
};

static void print_row(struct listing *listing, const ratemap_denial *denial)
{
    if (!listing->has_heading)
        printf("%-19s  %-19s  %8s  %-11s  %-*s  KEY\n", "FIRST", "LAST", "COUNT", "REASON",
               listing->policy_width, "POLICY");
    listing->has_heading = true;
    printf("%s  %s  %8" PRIu64 "  %-11s  %-*s  ",
           format_wall_time(denial->first_ns + listing->offset_ns).text,
           format_wall_time(denial->last_ns + listing->offset_ns).text, denial->count,
           ratemap_reason_name(denial->reason), listing->policy_width,
           denial->policy ? denial->policy : "-");
    write_escaped(stdout, denial->key.start, denial->key.length);
    putchar('\n');
}

static void report(const ratemap_denial *denial, void *context)
{
    struct listing *listing = context;

    if (listing->array)
        json_append_finished(listing->array, json_for_denial(denial, listing->offset_ns));
    else if (wants_json(listing->operation))
        json_print(json_for_denial(denial, listing->offset_ns));
    else
        print_row(listing, denial);
}

static uint64_t hash_denial(const ratemap_denial *denial)
{
    uint64_t fields[] = {(uint64_t)denial->first_ns, denial->count, denial->reason,
                         denial->policy ? XXH64(denial->policy, strlen(denial->policy), 0) : 0};
    return XXH64(denial->key.start, denial->key.length, XXH64(fields, sizeof fields, 0));
}

static void report_if_changed(const ratemap_denial *denial, void *context)
{
    struct listing *listing = context;
    struct hashes *current = &listing->current, *previous = &listing->previous;
    uint64_t hash = hash_denial(denial);
    uint64_t *list =
        array_try_reserve(current->list, &current->allocated, current->count + 1, sizeof *list);

    listing->is_out_of_memory |= !list;
    if (!list)
        return;
    current->list = list;
    current->list[current->count++] = hash;
    if (previous->count == 0 ||
        !bsearch(&hash, previous->list, previous->count, sizeof hash, compare_uint64))
        report(denial, context);
}

/* Ends only with a signal or an error. */
static bool follow(struct listing *listing, ratemap_query query)
{
    struct operation *operation = listing->operation;

    while (ratemap_health(operation->map, &operation->error) == RATEMAP_OK &&
           find_denials(operation, query, report_if_changed, listing) &&
           operation_check(operation, listing->is_out_of_memory ? RATEMAP_ERR_MEMORY : 0)) {
        struct hashes seen = listing->current;

        if (fflush(stdout) != 0) {
            operation_fail(operation, RATEMAP_ERR_SYSTEM, "cannot write the output: %s",
                           strerror(errno));
            break;
        }
        if (seen.count > 1)
            qsort(seen.list, seen.count, sizeof *seen.list, compare_uint64);
        listing->current = (struct hashes){listing->previous.list, 0, listing->previous.allocated};
        listing->previous = seen;
        pause_for(FOLLOW_INTERVAL_NS);
    }
    free(listing->previous.list);
    free(listing->current.list);
    return false;
}

static bool read_since(struct operation *operation, int64_t offset_ns, int64_t *since_ns)
{
    const char *text = option_of(operation, OPTION_SINCE);
    int64_t now_ns = ratemap_now(operation->map) + offset_ns, unix_ns;

    if (!text)
        return true;
    if (!parse_past_time(text, now_ns, &unix_ns))
        return operation_fail(operation, RATEMAP_ERR_ARGUMENT, "--since \"%.*s\" " PAST_TIME_RULE,
                              quoted_length(text), text);
    if (unix_ns > now_ns)
        return operation_fail(operation, RATEMAP_ERR_ARGUMENT,
                              "--since \"%.*s\" is in the future; it is now %s",
                              quoted_length(text), text, format_wall_time(now_ns).text);
    *since_ns = unix_ns - offset_ns;
    return true;
}

bool run_denials(struct operation *operation)
{
    struct listing listing = {operation, wall_offset_ns(operation->map),
                              .policy_width = widen_column(0, "POLICY")};
    ratemap_query query = {.key = operation->key};
    const ratemap_policy *policy;

    if (!operation_find_policy(operation, &query.policy) ||
        !read_since(operation, listing.offset_ns, &query.since_ns))
        return false;
    for (size_t i = 0; (policy = ratemap_policy_at(operation->map, i)); i++)
        listing.policy_width = widen_column(listing.policy_width, ratemap_policy_name(policy));
    note_missing_denials(operation, query.policy);

    if (option_of(operation, OPTION_FOLLOW))
        return follow(&listing, query);
    if (wants_json(operation))
        listing.array = json_add_array(operation_result(operation), "denials");
    if (!find_denials(operation, query, report, &listing))
        return false;
    if (!wants_json(operation) && !listing.has_heading)
        puts("no denials");
    return true;
}
