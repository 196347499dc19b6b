/* ratemap_record_clear, and what else ends with an automatic ban. */
#include "admin/query.h"
#include "admin/record_draft.h"
#include "check/call.h"
#include "control/lock.h"
#include "records/networks.h"

struct clear_context {
    const struct region_view *region_view;
    uint64_t now;
    int count;
    int status; /* of the first reset that failed */
    bool has_removed_network;
};

/* Returns whether the record was in force. */
static bool clear(struct clear_context *context, uint64_t fingerprint, struct record_data *data)
{
    struct record_ref ref = record_find_settled(context->region_view, fingerprint, data);

    if (!ref.head.slot)
        return false;

    bool was_in_force = context->now < record_end_ns(data, ref.head.seen);
    if (was_in_force || data->type == RATEMAP_RECORD_BAN)
        record_end(context->region_view, fingerprint);
    record_retire(context->region_view, fingerprint, NO_END - 1);
    context->count += was_in_force;
    context->has_removed_network |= data->policy == 0 && !record_is_automatic(&ref);
    return was_in_force;
}

/* Otherwise the key's next request would be denied, and would start another ban. Redis needs the
 * key itself, which a cluster record has unless it is too long. */
static void reset_usage(struct clear_context *context, const struct record_data *data,
                        uint64_t fingerprint, struct span given_key)
{
    const struct view *view = region_view_find_id(context->region_view, data->policy);
    struct span key = data->key_length ? (struct span){data->key, data->key_length} : given_key;
    struct call call = call_init(ACTION_RESET, BY_CLOCK);

    if (!view || (view->local && key.length == 0))
        return;
    call.policy = view->handle;
    call.key = key.start;
    call.key_len = key.length;
    call.fingerprint = key_of_record(view, fingerprint, RATEMAP_RECORD_BAN);

    int status = result_status(call_run(&call, NULL));
    context->status = context->status < 0 ? context->status : status;
}

static void clear_clients_of(struct clear_context *context, uint64_t cause)
{
    const struct record_table *table = &context->region_view->records.current;
    struct record_data data;

    for (uint64_t number = first_auto_ban(table); number < table->count; number++) {
        struct record_ref ref = record_at(table, number);

        if (head_kind(ref.head.seen) == HEAD_ACTIVE && record_read_fields(&ref, &data) &&
            data.ban.cause == cause)
            clear(context, fingerprint_of(ref.head.seen.tag), &data);
    }
}

static void clear_of_key(struct clear_context *context, uint64_t fingerprint, struct span given_key)
{
    struct record_data data;

    if (!clear(context, fingerprint, &data) || !is_automatic_ban(&data))
        return;
    reset_usage(context, &data, fingerprint, given_key);
    clear_clients_of(context, fingerprint);
}

static void clear_of_network(struct clear_context *context, uint64_t fingerprint)
{
    struct record_data data;

    if (clear(context, fingerprint, &data) && data.type == RATEMAP_RECORD_BAN &&
        data.ban.cause != 0)
        clear_of_key(context, data.ban.cause, span_of(""));
}

static void clear_selected(struct clear_context *context, const ratemap *map,
                           const ratemap_record *record, const struct key_selector *key)
{
    const struct region_view *region_view = context->region_view;
    struct span given_key = key->is_digest ? span_of("") : span_from(record->key);

    if (!record->policy && key->is_network)
        clear_of_network(context,
                         record_fingerprint(network_fingerprint(map->region.secret, &key->network),
                                            0, record->type));

    for (uint64_t i = 0; i < region_view->revision.catalog->count; i++) {
        const struct view *view = &region_view->views[i];

        if (record->policy ? view->handle != record->policy : record->type != RATEMAP_RECORD_BAN)
            continue;
        clear_of_key(context, record_fingerprint(key->fingerprint, view->salt, record->type),
                     given_key);
        if (!record->policy && key->is_network)
            clear_of_key(context,
                         record_fingerprint(key->client_fingerprint, view->salt, record->type),
                         span_of(""));
    }
    if (context->has_removed_network)
        networks_tidy(&region_view->records.current);
}

static bool check_key(const ratemap_record *record, const struct key_selector *key,
                      ratemap_error *error)
{
    if (key->is_any || record->key.length > RATEMAP_KEY_MAX)
        return fail(error, RATEMAP_ERR_KEY, "%s", ratemap_strerror(RATEMAP_ERR_KEY));
    return record->type != RATEMAP_RECORD_ALLOW || key->is_network ||
           fail(error, RATEMAP_ERR_ARGUMENT, "%s is not an IP address or CIDR range",
                format_quoted(span_from(record->key)).text);
}

int ratemap_record_clear(ratemap *map, const ratemap_record *record, ratemap_error *error)
{
    struct locked_map locked;
    ratemap_error ignored;

    error = error ? error : &ignored;
    if (!record_check_arguments(map, record, error))
        return error->code;

    struct key_selector key = selector_for(map, span_from(record->key));
    if (!check_key(record, &key, error) || !map_lock(map, RECONFIGURE_TIMEOUT_NS, &locked, error))
        return error->code;

    struct clear_context context = {locked.region_view, .now = records_now(locked.region_view)};
    *error = (ratemap_error){0};
    if (record->policy && !region_view_find(locked.region_view, record->policy))
        fail(error, RATEMAP_ERR_REMOVED, "policy %s has been removed", record->policy->name);
    else if (locked.region_view->records.current.header)
        clear_selected(&context, map, record, &key);
    map_unlock(&locked);

    if (context.status < 0)
        fail(error, context.status, "the ban has ended, but the key's usage was not reset: %s",
             ratemap_strerror(context.status));
    return error->code ? error->code : context.count;
}
