#include "admin/record_draft.h"

#include "base/sized_struct.h"
#include "config/override.h"
#include "config/quantity.h"
#include "records/networks.h"

#define INPUT_FLAGS      ((uint32_t)(RATEMAP_RECORD_UNLIMITED | RATEMAP_RECORD_CLUSTER))
#define REASON_BYTES_MAX 120
#define AMOUNT_MAX       1e12

bool record_check_arguments(const ratemap *map, const ratemap_record *record, ratemap_error *error)
{
    if (!map_has_region(map, error) ||
        !sized_check_options(record, RECORD_SIZE_MIN, sizeof *record, error))
        return false;
    if (record->type < RATEMAP_RECORD_OVERRIDE || record->type > RATEMAP_RECORD_ALLOW ||
        (record->flags & ~INPUT_FLAGS))
        return fail(error, RATEMAP_ERR_ARGUMENT, "the record has an unknown type or flag");
    if (record->policy && record->policy->map != map)
        return fail(error, RATEMAP_ERR_ARGUMENT, "the record's policy belongs to another map");
    if (record->policy ? record->type == RATEMAP_RECORD_ALLOW : record->type < RATEMAP_RECORD_BAN)
        return fail(error, RATEMAP_ERR_ARGUMENT,
                    record->policy
                        ? "only a network can be allowed; give a key an unlimited override"
                        : "an override or a credit needs a policy");
    return true;
}

static bool says_unlimited(const ratemap_record *record)
{
    return record->limit && span_is(span_trim(span_of(record->limit)), "unlimited");
}

static bool check_values(const ratemap_record *record, ratemap_error *error)
{
    bool is_unlimited = record->flags & RATEMAP_RECORD_UNLIMITED;
    const char *cause = NULL;

    if (record->duration_ns < 0)
        cause = "the duration is negative; use 0 for the default";
    else if (record->type != RATEMAP_RECORD_OVERRIDE &&
             (record->limit || record->burst != 0 || is_unlimited || record->weight != 0))
        cause = "only an override has a limit, a burst or a weight";
    else if (record->weight != 0 && (record->limit || is_unlimited))
        cause = "an override has either a limit or a weight; leave one out";
    else if ((is_unlimited && record->limit) ||
             ((is_unlimited || says_unlimited(record)) && record->burst != 0))
        cause = "an unlimited override has no limit or burst; leave them out";
    else if (!(record->burst >= 0 && record->burst <= AMOUNT_MAX))
        cause = "a burst must be a number from 0 to 1000000000000";
    else if (record->type == RATEMAP_RECORD_CREDIT &&
             !(record->amount > 0 && record->amount <= AMOUNT_MAX))
        cause = "a credit must be a number above 0, up to 1000000000000";
    else if (record->type != RATEMAP_RECORD_CREDIT && record->amount != 0)
        cause = "only a credit has an amount";
    else if (record->type < RATEMAP_RECORD_BAN && record->reason && record->reason[0])
        cause = "only a ban or an allowed network has a reason";
    return !cause || fail(error, RATEMAP_ERR_ARGUMENT, "%s", cause);
}

static bool check_fits_algorithm(const struct view *view, const ratemap_record *record,
                                 ratemap_error *error)
{
    bool has_limit = record->burst != 0 || (record->limit && !says_unlimited(record));

    if (view->algorithm->update)
        return fail(error, RATEMAP_ERR_ARGUMENT,
                    "policy %s holds counters, and takes no records; change the limit in the "
                    "limiter that uses them",
                    view->policy.name);
    if (!view_is_fair_share(view))
        return record->weight == 0 ||
               fail(error, RATEMAP_ERR_ARGUMENT,
                    "policy %s is not a fair share, so it has no weights; give the key a limit",
                    view->policy.name);
    return !(has_limit || record->type == RATEMAP_RECORD_CREDIT) ||
           fail(error, RATEMAP_ERR_ARGUMENT,
                "policy %s is a fair share of one total, so a key has no %s; give it a weight",
                view->policy.name, has_limit ? "limit of its own" : "credit");
}

bool draft_context_init(struct draft_context *context, const ratemap *map,
                        const struct region_view *region_view, const ratemap_record *record,
                        ratemap_error *error)
{
    const struct view *view = record->policy ? region_view_find(region_view, record->policy) : NULL;

    *context = (struct draft_context){map, region_view, view, record, records_now(region_view)};
    if (record->policy && !view)
        return fail(error, RATEMAP_ERR_REMOVED, "policy %s has been removed", record->policy->name);
    if ((record->flags & RATEMAP_RECORD_CLUSTER) && view && !view->local)
        return fail(error, RATEMAP_ERR_ARGUMENT,
                    "policy %s has scope = host, so other hosts cannot share its records",
                    view->policy.name);
    if ((record->flags & RATEMAP_RECORD_CLUSTER) &&
        !catalog_has_cluster(region_view->revision.catalog))
        return fail(
            error, RATEMAP_ERR_ARGUMENT,
            "the region has no cluster policy, so no syncer would send this to Redis; add a "
            "policy with scope = cluster");
    return check_values(record, error) && (!view || check_fits_algorithm(view, record, error));
}

static bool set_network(const struct draft_context *context, const struct source *source,
                        const struct entry *key, struct draft *draft)
{
    struct network network;

    if (!network_from_text(key->value, context->region_view->revision.catalog->ipv6_prefix,
                           &network))
        return fail_at(source, key->line,
                       "%s is not an IP address or CIDR range; write one like 192.0.2.7, "
                       "10.0.0.0/8 or 2001:db8::/32",
                       format_quoted(key->value).text);
    draft->fingerprint = record_fingerprint(
        network_fingerprint(context->map->region.secret, &network), 0, draft->data.type);
    draft->data.key_length = sizeof network;
    memcpy(draft->data.key, &network, sizeof network);
    if (context->record->flags & RATEMAP_RECORD_CLUSTER)
        draft->data.flags |= RECORD_CLUSTER;
    return true;
}

static bool set_key(const struct draft_context *context, const struct source *source,
                    const struct entry *key, struct draft *draft)
{
    const struct view *view = context->view;
    struct record_data *data = &draft->data;
    struct span text = key->value;

    if (text.length == 0 || text.length > RATEMAP_KEY_MAX) {
        fail_at(source, key->line, "%s", ratemap_strerror(RATEMAP_ERR_KEY));
        source->error->code = source->name ? RATEMAP_ERR_CONFIG : RATEMAP_ERR_KEY;
        return false;
    }
    if (view->local && text.length > RECORD_KEY_BYTES)
        return fail_at(source, key->line,
                       "a key with a record in a cluster policy has at most %d bytes",
                       RECORD_KEY_BYTES);
    if (digest_parse(text, &(uint64_t){0}))
        return fail_at(source, key->line, "%s is a digest; give the key itself",
                       format_quoted(text).text);

    uint64_t fingerprint = key_fingerprint(context->map->region.secret, text.start, text.length);
    draft->fingerprint = record_fingerprint(fingerprint, view->salt, data->type);
    data->policy = policy_id(view->salt);
    data->flags |= (view->local ? RECORD_CLUSTER : 0) |
                   (view_has_credential(view, text) ? RECORD_HIDES_KEY : 0);
    if (text.length <= RECORD_KEY_BYTES) {
        data->key_length = (uint8_t)text.length;
        memcpy(data->key, text.start, text.length);
    }
    return true;
}

/* The weight is the record's, or else the text of a file's line. */
static bool set_weight(const struct draft_context *context, const struct source *source,
                       struct entry text, struct record_data *data)
{
    data->flags |= RECORD_WEIGHT;
    data->weight = context->record->weight;
    text.key = "weight";
    if (text.value.length > 0)
        return entry_count(source, &text, RATEMAP_WEIGHT_MAX, &data->weight);
    return data->weight - 1 < RATEMAP_WEIGHT_MAX ||
           fail_at(source, text.line, "the override needs a weight from 1 to %d",
                   RATEMAP_WEIGHT_MAX);
}

static bool set_limit(const struct draft_context *context, const struct source *source,
                      struct entry limit, struct record_data *data)
{
    uint64_t burst_milli = cost_thousandths(context->record->burst);

    if (span_is(limit.value, "unlimited")) {
        data->flags |= RECORD_UNLIMITED;
        return true;
    }
    if (view_is_fair_share(context->view))
        return set_weight(context, source, limit, data);
    if (limit.value.length == 0)
        return fail_at(source, limit.line,
                       "the override has no limit; give one like %s, or unlimited",
                       format_override(&context->view->policy, &context->view->policy.limit).text);
    data->flags |= burst_milli > 0 ? RECORD_HAS_BURST : 0;
    return entry_override(source, &limit, &context->view->policy, burst_milli, &data->limit);
}

/* A window that opens with the first request ends when the key's does. */
static uint64_t default_credit_ns(const struct draft_context *context, struct span key)
{
    const struct view *view = context->view;
    ratemap_key_info info = {.size = sizeof info};

    if (!(view->algorithm->takes & TAKES_ALIGN))
        return NS_PER_DAY;
    if (view->algorithm->is_aligned)
        return view->algorithm->wait(&view->params, (struct record){0}, context->now, 0);

    ratemap_key_describe(view->handle, key.start, key.length, &info);
    return info.decision.reset_after_ns > 0 ? (uint64_t)info.decision.reset_after_ns
                                            : view->params.window_ns;
}

static void set_credit(const struct draft_context *context, struct span key, struct draft *draft)
{
    struct record_data *data = &draft->data;

    if (context->record->duration_ns == 0)
        data->expires_ns = min_u64(context->now + default_credit_ns(context, key), NO_END - 1);
    data->credit.granted_milli = draft->state =
        quota_cost(&(struct quota){.params = context->view->params},
                   cost_thousandths(context->record->amount));
    data->credit.id = data->version >> 1;
}

static bool set_reason(const struct source *source, unsigned line, const char *reason,
                       struct record_data *data)
{
    size_t length = reason ? strlen(reason) : 0;
    size_t room = min_u64(RECORD_TEXT_BYTES - data->key_length, REASON_BYTES_MAX);

    if (length > room)
        return fail_at(source, line,
                       "the reason is too long; with this key it has at most %zu bytes", room);
    if (length > 0)
        memcpy(data->ban.text + data->key_length, reason, length);
    data->ban.reason_length = (uint16_t)length;
    return true;
}

bool draft_make(const struct draft_context *context, const struct source *source, struct entry key,
                struct span limit, struct draft *draft)
{
    const ratemap_record *record = context->record;
    uint64_t end_ns = record->duration_ns
                          ? min_u64(context->now + (uint64_t)record->duration_ns, NO_END - 1)
                          : NO_END;

    *draft = (struct draft){
        .state = end_ns,
        .data = {.type = (uint8_t)record->type, .expires_ns = end_ns, .version = version_after(0)},
    };
    if (!(context->view ? set_key : set_network)(context, source, &key, draft))
        return false;
    if (!context->view || record->type >= RATEMAP_RECORD_BAN)
        return set_reason(source, key.line, record->reason, &draft->data);
    if (record->type == RATEMAP_RECORD_OVERRIDE)
        return set_limit(context, source, (struct entry){"limit", limit, key.line}, &draft->data);
    set_credit(context, key.value, draft);
    return true;
}

bool ratemap_parse_duration(ratemap_text text, int64_t *duration_ns, ratemap_error *error)
{
    struct source source = {.error = error ? error : &(ratemap_error){0}};
    uint64_t ns;

    if (!entry_duration(&source, &(struct entry){"duration", span_trim(span_from(text)), 1}, &ns))
        return false;
    if (duration_ns)
        *duration_ns = (int64_t)ns;
    return true;
}
