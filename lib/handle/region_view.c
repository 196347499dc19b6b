#include "handle/region_view.h"

#include <stdlib.h>

#include "base/error.h"
#include "config/descriptor.h"
#include "engine/decide.h"
#include "handle/header_text.h"
#include "region/catalog_routes.h"
#include "region/file.h"

/* A policy has up to three views (main, previous and local), and each maps a block and a table. It
 * may also have a fair-share area and waiters. */
#define VIEWS_PER_POLICY    3
#define MAPPINGS_PER_POLICY (UINT64_C(2) * VIEWS_PER_POLICY + 2)

/* Two record tables, the denial log and the owner table. */
#define OTHER_MAPPINGS 4

/* Maps an extent for the life of the region view. */
static void *map_extent(struct region_view *region_view, struct extent extent, ratemap_error *error)
{
    struct view_context context = region_view->context;
    struct mapping *mapping = mapping_acquire(context.mappings, context.region, extent, error);

    if (!mapping)
        return NULL;
    region_view->mappings[region_view->mapping_count++] = mapping;
    return mapping->address;
}

static bool prepare_view(struct view *view, struct region_view *region_view,
                         const struct catalog_entry *entry, const struct stored_table *table,
                         ratemap_error *error)
{
    const struct region *region = region_view->context.region;

    *view = (struct view){
        .deciders = deciders_for(table->algorithm),
        .live_generation = region_view->records.live_generation,
        .generation = region_view->revision.generation,
        .fast_path_row = entry->previous.offset == 0 && !algorithms[table->algorithm]->update
                             ? table->algorithm
                             : FAST_PATH_NONE,
        .algorithm = algorithms[table->algorithm],
        .handle = handles_get_policy(region_view->context.handles, entry->name),
        .policy = entry_policy(region_view->revision.catalog, entry, table),
        .filter = records_filter(&region_view->records),
        .salt = policy_salt(entry->name),
        .records = &region_view->records,
        .denial_log = region_view->denial_log,
    };
    view->algorithm->prepare(&table->limit, &view->params);
    if (view->algorithm->permits)
        view->algorithm->set_cells(&view->params, table->cells_per_slot);
    if (view->policy.calendar) {
        view->params.window.calendar = &region_view->calendars[view - region_view->views];
        view->params.window.calendar->calendar = view->policy.calendar;
    }
    view->denial_is_final = !view->policy.dry_run && view->policy.ban.step_count == 0 &&
                            view->policy.wait.max_wait_ns == 0;
    view->params.salt = view->fair.table_offset = table->offset;
    view_set_scale(view);
    header_text_format(&view->header_text, entry->name, view->limit, view->params.window_ns, view);
    if (!view->handle)
        return fail_out_of_memory(error);
    if (!region->header)
        return true;

    view->block = map_extent(region_view, block_extent(entry), error);
    if (!view->block)
        return false;
    view->policy_clock =
        (struct policy_clock){&view->block->times, region->clock, region->is_named};
    if (table->offset == 0)
        return true;

    void *slots = map_extent(region_view, table_extent(table), error);
    if (slots)
        view->table =
            table_at(slots, table->groups, table->cells_per_slot, view->block->claim_counters);
    return slots;
}

/* Maps the parts that share out a policy's capacity. The view has its `previous`. */
static bool prepare_capacity(struct view *view, struct region_view *region_view,
                             const struct catalog_entry *entry, ratemap_error *error)
{
    const struct catalog *catalog = region_view->revision.catalog;
    const struct extension *wait = extension_find(catalog, EXTENSION_WAIT, entry, 0);
    const struct extension *share = extension_find(catalog, EXTENSION_FAIR_SHARE, entry, 0);
    struct fair_view *fair = &view->fair;

    if (!region_view->context.region->header)
        return true;
    if (view->algorithm->takes & TAKES_HOLD)
        view->owners = region_view->owners;
    if (wait && !(view->waiters = map_extent(region_view, wait->extent, error)))
        return false;
    if (!share)
        return true;

    uint64_t capacity = view->params.capacity;
    fair->reserve = min_u64(view_cost(view, view->policy.reserve_milli), capacity);
    fair->per_unreserved = 1 / (double)max_u64(capacity - fair->reserve, 1);
    if (view->previous && view->previous->algorithm == view->algorithm)
        fair->previous = view->previous;
    fair->area = map_extent(region_view, share->extent, error);
    return fair->area;
}

static bool has_other_cluster_policy(const struct catalog *catalog,
                                     const struct catalog_entry *entry)
{
    for (uint64_t i = 0; i < catalog->count; i++) {
        if (&catalog->entries[i] != entry && sharing_is_cluster(&catalog->entries[i].sharing))
            return true;
    }
    return false;
}

static bool prepare_cluster(struct view *view, const struct view *local,
                            struct region_view *region_view, const struct catalog_entry *entry,
                            ratemap_error *error)
{
    const struct catalog *catalog = region_view->revision.catalog;

    if (!prepare_view(view, region_view, entry, &entry->leases, error))
        return false;
    view->fast_path_row = sharing_is_leased(&entry->sharing)
                              ? FAST_PATH_LEASED + entry->leases.algorithm
                              : FAST_PATH_NONE;
    view->local = local;
    view->mailbox = region_view->context.mailbox;
    view->block_offset = entry->block_offset;
    view->timeout_ns = catalog->timeout_ns;
    view->quota = quota_of(&view->policy, catalog->hosts,
                           view->policy.calendar ? view->params.window.calendar : NULL);
    view->quota.shares_mailbox = has_other_cluster_policy(catalog, entry);
    return true;
}

static bool map_record_table(struct region_view *region_view, unsigned flags,
                             struct record_table *table, ratemap_error *error)
{
    const struct extension *extension =
        extension_find(region_view->revision.catalog, EXTENSION_RECORDS, NULL, flags);
    void *memory = extension ? map_extent(region_view, extension->extent, error) : NULL;

    if (memory)
        *table = record_table_at(memory, (const void *)extension->payload);
    return memory || !extension;
}

static bool map_owner_table(struct region_view *region_view, ratemap_error *error)
{
    const struct extension *extension =
        extension_find(region_view->revision.catalog, EXTENSION_OWNERS, NULL, 0);
    struct owner_table *table = &region_view->owners;

    table->is_off = extension && extension->extent.bytes == 0;
    if (!extension || table->is_off)
        return true;
    table->area = map_extent(region_view, extension->extent, error);
    table->cells = owner_cells_for(extension->payload[0]);
    return table->area;
}

static bool prepare_extensions(struct region_view *region_view, ratemap_error *error)
{
    static const shared_word never_current = GENERATION_DESTROYED;
    const struct region_header *header = region_view->context.region->header;
    const struct extension *log =
        extension_find(region_view->revision.catalog, EXTENSION_DENIAL_LOG, NULL, 0);
    struct records *records = &region_view->records;

    records->live_generation = header ? &header->generation : &never_current;
    records->generation = region_view->revision.generation;
    if (!header)
        return true;
    if (log && log->extent.bytes > 0) {
        region_view->denial_log =
            (struct denial_log){map_extent(region_view, log->extent, error), log->payload[0]};
        if (!region_view->denial_log.area)
            return false;
    }
    return map_owner_table(region_view, error) &&
           map_record_table(region_view, 0, &records->current, error) &&
           map_record_table(region_view, EXTENSION_PREVIOUS, &records->previous, error);
}

static bool prepare_views(struct region_view *region_view, ratemap_error *error)
{
    const struct catalog *catalog = region_view->revision.catalog;

    region_view->views = calloc(VIEWS_PER_POLICY * catalog->count, sizeof *region_view->views);
    region_view->mappings =
        calloc(MAPPINGS_PER_POLICY * catalog->count + catalog->route_count + OTHER_MAPPINGS,
               sizeof(struct mapping *));
    region_view->calendars =
        calloc(VIEWS_PER_POLICY * catalog->count, sizeof *region_view->calendars);
    if (!region_view->views || !region_view->mappings || !region_view->calendars)
        return fail_out_of_memory(error);
    if (!prepare_extensions(region_view, error))
        return false;

    for (uint64_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *entry = &catalog->entries[i];
        struct view *view = &region_view->views[i], *previous = view + catalog->count;
        bool is_cluster = sharing_is_cluster(&entry->sharing);
        struct view *local = is_cluster ? previous + catalog->count : view;

        if (!prepare_view(local, region_view, entry, &entry->table, error) ||
            (is_cluster && !prepare_cluster(view, local, region_view, entry, error)))
            return false;
        if (entry->previous.offset != 0) {
            if (!prepare_view(previous, region_view, entry, &entry->previous, error))
                return false;
            local->previous = previous;
        }
        if (!prepare_capacity(local, region_view, entry, error))
            return false;
    }
    return true;
}

/* The text has passed its checksum, so if it does not parse, a later release wrote it. */
static bool fail_unreadable(const struct region_view *region_view, const char *what,
                            ratemap_error *error)
{
    return error->code == RATEMAP_ERR_CONFIG &&
           fail_newer(region_view->context.region->name, what, error);
}

static bool find_policies(const struct region_view *region_view, struct route_view *view,
                          ratemap_error *error)
{
    const struct catalog *catalog = region_view->revision.catalog;

    for (size_t i = 0; i < view->route.limit_count; i++) {
        const struct catalog_entry *entry = catalog_find(catalog, view->route.limits[i].policy);
        if (!entry)
            return fail_damaged(region_view->context.region->name,
                                "has a route to an undefined policy", error);

        struct view *policy = &region_view->views[entry - catalog->entries];
        view->policies[i] = policy->handle;
        policy->has_credential_route |= route_limit_has_credential(&view->route.limits[i]);
    }
    return true;
}

static bool prepare_route(struct region_view *region_view, const struct catalog_route *stored,
                          struct route_view *view, ratemap_error *error)
{
    const char *text = catalog_text(region_view->revision.catalog, stored->text_offset);
    struct source source = {stored->name, span_of(text), .error = error};
    struct ini ini = ini_start(&source);

    if (!(stored->is_descriptor ? descriptor_read : route_read)(&ini, 1, &view->route))
        return fail_unreadable(region_view, "a route", error);
    if (!find_policies(region_view, view, error))
        return false;
    view->cost = (double)view->route.cost_milli / 1000;
    view->flags = (settlement_charges_later(&view->route.settlement) ? RATEMAP_CHARGE_LATER : 0U) |
                  (view->route.weight > 1 ? RATEMAP_WEIGHT(view->route.weight) : 0U);
    view->handle =
        handles_get_route(region_view->context.handles, stored->name, stored->is_descriptor);
    view->terms = view->handle ? handles_get_terms(view->handle, &view->route.settlement) : NULL;
    if (!view->terms)
        return fail_out_of_memory(error);
    if (region_view->routing.options->has_loose_paths)
        pattern_loosen(&view->route.pattern);
    if (!region_view->context.region->header)
        return true;
    view->block = map_extent(region_view, route_extent(stored), error);
    return view->block;
}

static bool prepare_routing(struct region_view *region_view, ratemap_error *error)
{
    const struct catalog *catalog = region_view->revision.catalog;
    struct routing *routing = &region_view->routing;
    struct span text = span_of(catalog_proxies(catalog));
    struct source source = {"", text, .error = error};

    routing->options = catalog_http_options(catalog);
    if (!entry_networks(&source, &(struct entry){"", text, text.length > 0}, &routing->proxies))
        return fail_unreadable(region_view, "a trusted proxy", error);
    if (catalog->route_count == 0)
        return true;

    routing->routes = calloc(catalog->route_count, sizeof *routing->routes);
    if (!routing->routes)
        return fail_out_of_memory(error);
    routing->total = catalog->route_count;
    for (size_t i = 0; i < routing->total; i++) {
        routing->count += !catalog_routes(catalog)[i].is_descriptor;
        if (!prepare_route(region_view, &catalog_routes(catalog)[i], &routing->routes[i], error))
            return false;
    }
    return routing->count == 0 ||
           pattern_index_build(&routing->index, &routing->routes->route.pattern,
                               sizeof *routing->routes, routing->count) ||
           fail_out_of_memory(error);
}

struct region_view *region_view_new(struct view_context context, struct revision revision,
                                    ratemap_error *error)
{
    struct region_view *region_view = malloc(sizeof *region_view);

    if (!region_view) {
        free(revision.catalog);
        fail_out_of_memory(error);
        return NULL;
    }
    *region_view = (struct region_view){.revision = revision, .context = context, .users = 1};
    if (prepare_views(region_view, error) && prepare_routing(region_view, error))
        return region_view;
    region_view_release(region_view, false);
    return NULL;
}

void region_view_release(struct region_view *region_view, bool is_obsolete)
{
    struct view_context context = region_view->context;

    if (--region_view->users > 0)
        return;
    for (size_t i = 0; i < region_view->mapping_count; i++)
        mapping_release(context.mappings, context.region, region_view->mappings[i], is_obsolete);
    for (size_t i = 0; i < region_view->routing.total; i++)
        route_free(&region_view->routing.routes[i].route);
    pattern_index_free(&region_view->routing.index);
    free(region_view->routing.routes);
    networks_free(&region_view->routing.proxies);
    free(region_view->mappings);
    free(region_view->calendars);
    free(region_view->views);
    free(region_view->revision.catalog);
    free(region_view);
}

const struct view *region_view_find(const struct region_view *region_view,
                                    const ratemap_policy *policy)
{
    for (uint64_t i = 0; i < region_view->revision.catalog->count; i++) {
        if (region_view->views[i].handle == policy)
            return &region_view->views[i];
    }
    return NULL;
}

const struct view *region_view_find_id(const struct region_view *region_view, uint32_t id)
{
    for (uint64_t i = 0; i < region_view->revision.catalog->count; i++) {
        if (policy_id(region_view->views[i].salt) == id)
            return &region_view->views[i];
    }
    return NULL;
}

const struct route_view *routing_view_of(const struct routing *routing, const ratemap_route *route)
{
    for (size_t i = 0; i < routing->total; i++) {
        if (routing->routes[i].handle == route)
            return &routing->routes[i];
    }
    return NULL;
}
