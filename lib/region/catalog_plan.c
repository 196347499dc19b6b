#include "region/catalog_plan.h"

#include <stdlib.h>
#include <string.h>

#include "algorithm/registry.h"
#include "base/error.h"

static struct stored_table table_for(const struct policy *policy)
{
    return (struct stored_table){
        .algorithm = policy->algorithm,
        .cells_per_slot = (uint32_t)cells_needed(algorithms[policy->algorithm], &policy->limit),
        .limit = policy->limit,
        .keys = policy->keys,
        .groups = table_groups_for(policy->keys),
    };
}

/* The policy that this host enforces without Redis. */
static struct policy local_share(struct policy policy, uint64_t hosts)
{
    if (!sharing_is_cluster(&policy.sharing))
        return policy;

    policy.limit = limit_share(algorithms[policy.algorithm], &policy.limit, hosts);
    if (policy.sharing.fallback != FALLBACK_LOCAL)
        policy.keys = 1;
    return policy;
}

/* A permit keeps its index when its key migrates, so a lower limit cannot shrink the permit array
 * until the extra entries are unused. */
static void keep_permit_entries(struct stored_table *table, const struct stored_table *old,
                                bool may_trim)
{
    if (table->algorithm != old->algorithm || !algorithms[table->algorithm]->permits)
        return;

    uint64_t in_use =
        may_trim ? cells_needed(algorithms[old->algorithm], &old->limit) : old->cells_per_slot;
    table->cells_per_slot = (uint32_t)max_u64(table->cells_per_slot, in_use);
}

/* Leases count in thousandths whatever the limit, so their table is reused unless it is resized. */
static struct stored_table plan_leases(const struct policy *policy, const struct catalog_entry *old,
                                       uint64_t *end)
{
    struct stored_table leases = {policy->algorithm, .limit = policy->limit, .keys = policy->keys};

    if (!sharing_is_cluster(&policy->sharing))
        return (struct stored_table){0};
    if (!sharing_is_leased(&policy->sharing))
        return leases;

    leases.cells_per_slot = LEASE_RECORD_WORDS;
    leases.groups = table_groups_for(policy->keys);
    leases.offset = old && old->leases.groups == leases.groups
                        ? old->leases.offset
                        : allocate_offset(end, table_extent(&leases).bytes);
    return leases;
}

static struct catalog_entry plan_entry(const struct policy *policy, uint64_t hosts,
                                       const struct catalog *live, bool may_trim, uint64_t *end)
{
    const struct catalog_entry *old = catalog_find(live, policy->name);
    struct policy local = local_share(*policy, hosts);
    struct catalog_entry entry = {
        .when_full = policy->when_full,
        .flags =
            (policy->dry_run ? ENTRY_DRY_RUN : 0U) | (policy->record_keys ? ENTRY_RECORD_KEYS : 0U),
        .block_offset = old ? old->block_offset : allocate_offset(end, sizeof(struct policy_block)),
        .sharing = policy->sharing,
        .table = table_for(&local),
    };

    entry.leases = plan_leases(policy, old, end);
    memcpy(entry.name, policy->name, sizeof entry.name);
    if (old) {
        keep_permit_entries(&entry.table, &old->table, may_trim);
        entry.table.offset = old->table.offset;
        if (memcmp(&entry.table, &old->table, sizeof entry.table) == 0 &&
            calendars_are_equal(policy->calendar, entry_configured_policy(live, old).calendar))
            return entry;
        entry.previous = old->table;
    }
    entry.table.offset = allocate_offset(end, table_extent(&entry.table).bytes);
    return entry;
}

/* A dynamic policy follows [ratemap], but a setting that is left out keeps its last value. */
static struct policy with_settings(struct policy policy, const struct catalog *live,
                                   const struct region_settings *settings, bool is_new)
{
    struct dynamic_settings was = catalog_dynamic_settings(live);
    uint64_t keys = dynamic_settings_over(settings->dynamic, was).keys;

    if (is_new || keys != was.keys)
        policy.keys = dynamic_keys_for(&policy, keys);
    if (is_new || settings->record_keys != FLAG_UNSET)
        policy.record_keys = settings->record_keys != FLAG_FALSE;
    return policy;
}

/* Keeps the policies that the config does not mention. They are planned again, because `hosts` may
 * have changed. */
static void plan_unmentioned(struct catalog *next, const struct catalog *live, struct plan plan,
                             uint64_t *end)
{
    for (const struct catalog_entry *old = live->entries; old < live->entries + live->count;
         old++) {
        struct policy policy = entry_configured_policy(live, old);
        bool is_kept = entry_is_dynamic(old)
                           ? !(plan.is_removed && plan.is_removed[old - live->entries])
                           : !plan.removes_missing && !catalog_find(next, old->name);

        if (entry_is_dynamic(old))
            policy = with_settings(policy, live, &plan.config->region, false);
        if (is_kept)
            next->entries[next->count++] = plan_entry(&policy, next->hosts, live, false, end);
    }
    for (size_t i = 0; i < plan.added_count; i++) {
        struct policy policy = with_settings(plan.added[i], live, &plan.config->region, true);

        next->entries[next->count++] = plan_entry(&policy, next->hosts, live, false, end);
    }
}

static void plan_settings(struct catalog *next, const struct catalog *live, struct plan plan)
{
    const struct config *config = plan.config;

    if (!plan.removes_missing)
        memcpy(next, live, sizeof *next);
    next->count = 0;
    next->mailbox_offset = live->mailbox_offset;
    if (plan.removes_missing || config->has_http) {
        next->headers = config->http.headers;
        next->ipv6_prefix = config->http.ipv6_prefix;
    }
    if (plan.removes_missing || config->region.has_clock)
        next->clock = config->region.clock;
    if (config->has_redis) {
        next->hosts = (uint32_t)config->redis.hosts;
        next->timeout_ns = config->redis.timeout_ns;
        next->redis_checksum = redis_settings_checksum(&config->redis);
    }
}

/* Routes match in order, so two lists cannot be merged: either all are replaced or all are kept.
 * The descriptors are a list of their own. */
struct route_source {
    const struct config *config;
    const struct catalog *live;
    bool replaces[2]; /* indexed by `is_descriptor` */
};

struct planned_route {
    const char *name, *text;
    bool is_descriptor;
};

static struct planned_route configured_route(const struct config *config, size_t index)
{
    const struct named_route *given = &config->routes[index];

    return (struct planned_route){given->name, given->text, given->is_descriptor};
}

static struct planned_route live_route(const struct catalog *live, size_t index)
{
    const struct catalog_route *old = &catalog_routes(live)[index];

    return (struct planned_route){old->name, catalog_text(live, old->text_offset),
                                  old->is_descriptor};
}

struct route_cursor {
    unsigned kind; /* 0 for the routes, then 1 for the descriptors */
    size_t index;  /* in the list that this kind is taken from */
};

/* Advances `at`, which starts zeroed, to the new catalog's next route. Returns false at the end. */
static bool next_route(const struct route_source *from, struct route_cursor *at,
                       struct planned_route *route)
{
    for (; at->kind < COUNT_OF(from->replaces); at->kind++, at->index = 0) {
        bool replaces = from->replaces[at->kind];
        size_t count = replaces ? from->config->route_count : from->live->route_count;

        while (at->index < count) {
            size_t index = at->index++;

            *route =
                replaces ? configured_route(from->config, index) : live_route(from->live, index);
            if (route->is_descriptor == at->kind)
                return true;
        }
    }
    return false;
}

static void copy_routes(struct catalog *next, const struct route_source *from, const char *proxies,
                        uint64_t *end)
{
    struct catalog_route *stored = (struct catalog_route *)&next->entries[next->count];
    char *start = (char *)&stored[next->route_count], *text = stpcpy(start, proxies) + 1;
    struct planned_route route;

    for (struct route_cursor at = {0}; next_route(from, &at, &route); stored++) {
        const struct catalog_route *old =
            catalog_find_route(from->live, route.name, route.is_descriptor);

        *stored = (struct catalog_route){
            .block_offset =
                old ? old->block_offset : allocate_offset(end, sizeof(struct route_block)),
            .text_offset = (uint32_t)(text - start),
            .is_descriptor = route.is_descriptor,
        };
        span_copy(stored->name, sizeof stored->name, span_of(route.name));
        text = stpcpy(text, route.text) + 1;
    }
}

/* Appends the routes and texts to `next`, and returns the reallocated catalog. If memory runs out,
 * it frees `next` and returns NULL. */
static struct catalog *plan_routes(struct catalog *next, const struct catalog *live,
                                   const struct config *config, bool removes_missing, uint64_t *end)
{
    struct route_source from = {config, live, {removes_missing, removes_missing}};
    const char *configured = config->trusted_proxies ? config->trusted_proxies : "";
    const char *proxies = removes_missing || config->has_http ? configured : catalog_proxies(live);
    struct planned_route route;

    for (size_t i = 0; i < config->route_count; i++)
        from.replaces[config->routes[i].is_descriptor] = true;
    next->route_count = next->text_bytes = 0;
    for (struct route_cursor at = {0}; next_route(&from, &at, &route); next->route_count++)
        next->text_bytes += (uint32_t)strlen(route.text) + 1;
    if (next->route_count == 0 && proxies[0] == '\0')
        return next;
    next->text_bytes += (uint32_t)strlen(proxies) + 1;

    struct catalog *grown = realloc(next, catalog_bytes(next));
    if (grown)
        copy_routes(grown, &from, proxies, end);
    else
        free(next);
    return grown;
}

static bool has_migration(const struct catalog *catalog)
{
    for (uint64_t i = 0; i < catalog->count; i++) {
        if (catalog->entries[i].previous.offset != 0)
            return true;
    }
    return extension_find(catalog, EXTENSION_RECORDS, NULL, EXTENSION_PREVIOUS);
}

static bool plan_after(const struct catalog *live, uint64_t end, struct plan plan,
                       struct revision *next, ratemap_error *error)
{
    const struct config *config = plan.config;
    struct catalog *catalog =
        calloc(1, catalog_bytes(&(struct catalog){.count = config->policy_count + live->count +
                                                           plan.added_count}));

    if (!catalog)
        return fail_out_of_memory(error);

    plan_settings(catalog, live, plan);
    for (; catalog->count < config->policy_count; catalog->count++) {
        const struct policy *policy = &config->policies[catalog->count];
        const struct catalog_entry *old = catalog_find(live, policy->name);
        bool may_trim = old && plan.may_trim && plan.may_trim[old - live->entries];

        catalog->entries[catalog->count] = plan_entry(policy, catalog->hosts, live, may_trim, &end);
    }
    plan_unmentioned(catalog, live, plan, &end);
    if (catalog->mailbox_offset == 0 && catalog_has_cluster(catalog))
        catalog->mailbox_offset = allocate_offset(&end, sizeof(struct mailbox_area));
    if (catalog->count > POLICIES_MAX) {
        free(catalog);
        return fail(error, RATEMAP_ERR_CONFIG,
                    "the region would have more than %d policies; run `ratemap apply` to remove "
                    "those that are no longer in the file",
                    POLICIES_MAX);
    }
    catalog = plan_routes(catalog, live, config, plan.removes_missing, &end);
    if (catalog && catalog->route_count > ROUTES_MAX) {
        free(catalog);
        return fail(
            error, RATEMAP_ERR_CONFIG,
            "the region would have more than %d routes and descriptors; run `ratemap apply` "
            "to remove those that are no longer in the file",
            ROUTES_MAX);
    }
    if (catalog && catalog->text_bytes > ROUTE_TEXT_BYTES_MAX) {
        free(catalog);
        return fail(error, RATEMAP_ERR_CONFIG,
                    "the routes and trusted_proxies would be over the limit of %zu MiB; shorten "
                    "their lists",
                    ROUTE_TEXT_BYTES_MAX >> 20);
    }
    if (!catalog || !(catalog = plan_extensions(catalog, live, plan, &end)))
        return fail_out_of_memory(error);
    *next = (struct revision){end | (has_migration(catalog) ? GENERATION_MIGRATING : 0), catalog};
    return true;
}

bool plan_next(struct revision live, struct plan plan, struct revision *next, ratemap_error *error)
{
    return plan_after(live.catalog, revision_end(live), plan, next, error);
}

bool plan_first(const struct config *config, struct revision *first, ratemap_error *error)
{
    static const union {
        struct catalog catalog;
        char with_empty_list[sizeof(struct catalog) + sizeof(struct extension_list)];
    } none = {.with_empty_list = {0}};
    struct plan plan = {config, .removes_missing = true};

    return plan_after(&none.catalog, sizeof(struct region_header), plan, first, error);
}

bool plan_differs(struct revision live, struct revision next)
{
    const struct catalog *old = live.catalog, *new = next.catalog;

    if (memcmp(&old->count, &new->count, sizeof *old - offsetof(struct catalog, count)) != 0)
        return true;
    for (uint64_t i = 0; i < new->count; i++) {
        const struct catalog_entry *entry = catalog_find(old, new->entries[i].name);
        if (!entry ||
            memcmp(entry, &new->entries[i], offsetof(struct catalog_entry, previous)) != 0)
            return true;
    }
    /* The first comparison has shown that the counts and sizes are equal. */
    return memcmp(catalog_routes(old), catalog_routes(new),
                  new->route_count * sizeof(struct catalog_route) + new->text_bytes) != 0 ||
           extensions_differ(old, new);
}
