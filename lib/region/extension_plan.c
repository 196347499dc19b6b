#include "region/extension_plan.h"

#include "algorithm/registry.h"

static struct extent allocate_extent(uint64_t *end, uint64_t bytes)
{
    return bytes ? (struct extent){allocate_offset(end, whole_pages(bytes)), whole_pages(bytes)}
                 : (struct extent){0, 0};
}

static struct catalog *add_calendar(struct catalog *next, uint64_t index, uint16_t flags,
                                    const struct calendar *calendar)
{
    struct extension header = {.type = EXTENSION_CALENDAR, .flags = flags, .policy = index + 1};

    return calendar ? extension_add(next, header, calendar, calendar_bytes(calendar)) : next;
}

/* Keeps the part that `old` owns if it has the right size. `old` may be NULL. */
static struct extent keep_or_allocate(const struct extension *old, uint64_t bytes, uint64_t *end)
{
    return old && old->extent.bytes == whole_pages(bytes) ? old->extent
                                                          : allocate_extent(end, bytes);
}

/* `entry` is NULL for a new policy. */
static struct extension policy_part(enum extension_type type, uint64_t index, uint64_t bytes,
                                    const struct catalog *live, const struct catalog_entry *entry,
                                    uint64_t *end)
{
    const struct extension *old = entry ? extension_find(live, type, entry, 0) : NULL;

    return (struct extension){
        .type = (uint16_t)type, .policy = index + 1, .extent = keep_or_allocate(old, bytes, end)};
}

static struct catalog *plan_policy(struct catalog *next, uint64_t index, const struct catalog *live,
                                   struct plan plan, uint64_t *end)
{
    uint64_t first_added = next->count - plan.added_count;
    const struct catalog_entry *old = catalog_find(live, next->entries[index].name);
    struct policy was = old ? entry_configured_policy(live, old) : (struct policy){0};
    const struct policy *policy = index < plan.config->policy_count ? &plan.config->policies[index]
                                  : index < first_added             ? &was
                                                        : &plan.added[index - first_added];
    const struct algorithm *algorithm = algorithms[policy->algorithm];

    if (next->entries[index].previous.offset != 0)
        next = add_calendar(next, index, EXTENSION_PREVIOUS, was.calendar);
    if (policy->ban.step_count > 0)
        next = extension_add(next, (struct extension){.type = EXTENSION_BAN, .policy = index + 1},
                             &policy->ban, sizeof policy->ban);
    if (algorithm->takes & TAKES_RESERVE)
        next = extension_add(next,
                             policy_part(EXTENSION_FAIR_SHARE, index,
                                         fair_share_area_bytes(algorithm), live, old, end),
                             &(struct stored_fair_share){policy->reserve_milli},
                             sizeof(struct stored_fair_share));
    if (policy->wait.max_wait_ns > 0)
        next = extension_add(
            next, policy_part(EXTENSION_WAIT, index, waiters_bytes(&policy->wait), live, old, end),
            &policy->wait, sizeof policy->wait);
    return add_calendar(next, index, 0, policy->calendar);
}

struct optional_part {
    enum extension_type type;
    struct optional_size size;
    uint64_t (*bytes_for)(uint64_t count);
};

/* A part that is resized starts empty. */
static struct catalog *plan_optional(struct catalog *next, const struct catalog *live,
                                     struct plan plan, struct optional_part part, uint64_t *end)
{
    const struct extension *old = extension_find(live, part.type, NULL, 0);
    const struct stored_size *was = old ? (const void *)old->payload : NULL;
    struct stored_size size = {part.size.count};
    struct extension header = {.type = (uint16_t)part.type, .flags = EXTENSION_OPTIONAL};

    if (!old && plan.adds_nothing_optional)
        return next;
    if (old && !plan.removes_missing && !part.size.is_set)
        size = *was;
    header.extent = old && was->count == size.count
                        ? old->extent
                        : allocate_extent(end, part.bytes_for(size.count));
    return extension_add(next, header, &size, sizeof size);
}

bool catalog_issues_permits(const struct catalog *catalog)
{
    for (uint64_t i = 0; i < catalog->count; i++) {
        if (algorithms[catalog->entries[i].table.algorithm]->takes & TAKES_HOLD)
            return true;
    }
    return false;
}

/* An override's usage is encoded for its policy's table, and its limit is derived from the
 * policy's. So the records migrate whenever either changes. */
static bool changes_a_limit(const struct catalog *next, const struct catalog *live)
{
    for (const struct catalog_entry *entry = next->entries; entry < next->entries + next->count;
         entry++) {
        const struct catalog_entry *old = catalog_find(live, entry->name);

        if (old && (entry->previous.offset != 0 ||
                    memcmp(&entry->leases, &old->leases, sizeof old->leases) != 0))
            return true;
    }
    return false;
}

static bool starts_bans(const struct catalog *catalog)
{
    FOR_EACH_EXTENSION (each, catalog) {
        if (each->type == EXTENSION_BAN)
            return true;
    }
    return false;
}

/* The table is added only when it is needed, because release 1.0 cannot use the region with it. */
static struct catalog *plan_records(struct catalog *next, const struct catalog *live,
                                    struct plan plan, uint64_t *end)
{
    const struct region_settings *settings = &plan.config->region;
    const struct extension *old = extension_find(live, EXTENSION_RECORDS, NULL, 0);
    const struct stored_records *was = old ? (const void *)old->payload : NULL;
    struct stored_records records = {DEFAULT_MAX_RECORDS, DEFAULT_MAX_AUTO_BANS, 0};
    struct extension header = {.type = EXTENSION_RECORDS};

    if (!old && !settings->max_records && !settings->max_auto_bans && !starts_bans(next))
        return next;
    if (old && !plan.removes_missing)
        records = *was;
    if (settings->max_records)
        records.max_records = settings->max_records;
    if (settings->max_auto_bans)
        records.max_auto_bans = settings->max_auto_bans;
    records.hosts = max_u64(next->hosts, 1);

    bool migrates =
        old && (memcmp(&records, was, sizeof records) != 0 || changes_a_limit(next, live));
    if (migrates)
        next = extension_add(next,
                             (struct extension){.type = EXTENSION_RECORDS,
                                                .flags = EXTENSION_PREVIOUS,
                                                .extent = old->extent},
                             was, sizeof *was);
    header.extent =
        old && !migrates ? old->extent : allocate_extent(end, record_layout_for(&records).bytes);
    return extension_add(next, header, &records, sizeof records);
}

static struct catalog *plan_http(struct catalog *next, const struct catalog *live, struct plan plan)
{
    const struct http_options *options = plan.removes_missing || plan.config->has_http
                                             ? &plan.config->http_options
                                             : catalog_http_options(live);

    return memcmp(options, &default_http_options, sizeof *options) == 0
               ? next
               : extension_add(next, (struct extension){.type = EXTENSION_HTTP}, options,
                               sizeof *options);
}

/* Release 1.0 can read neither a dynamic policy's name nor a catalog without policies. */
static struct catalog *plan_dynamic(struct catalog *next, const struct catalog *live,
                                    struct plan plan)
{
    struct dynamic_settings given = plan.config->region.dynamic;
    struct dynamic_settings settings = dynamic_settings_over(given, catalog_dynamic_settings(live));
    bool is_needed = given.keys || given.max_policies || next->count == 0 ||
                     catalog_dynamic_count(next) > 0 ||
                     extension_find(live, EXTENSION_DYNAMIC, NULL, 0);

    return is_needed ? extension_add(next, (struct extension){.type = EXTENSION_DYNAMIC}, &settings,
                                     sizeof settings)
                     : next;
}

struct catalog *plan_extensions(struct catalog *next, const struct catalog *live, struct plan plan,
                                uint64_t *end)
{
    const struct region_settings *settings = &plan.config->region;
    struct optional_part log = {EXTENSION_DENIAL_LOG, settings->denial_log, denial_log_bytes};
    struct optional_part owners = {EXTENSION_OWNERS, settings->max_owned_permits, owner_area_bytes};

    next->needs_extensions = extension_find_unknown(live) != NULL;
    next = extensions_start(next);
    for (uint64_t i = 0; next && i < next->count; i++)
        next = plan_policy(next, i, live, plan, end);
    next = plan_http(next, live, plan);
    next = next ? plan_dynamic(next, live, plan) : NULL;
    next = next ? plan_records(next, live, plan, end) : NULL;
    if (next && catalog_issues_permits(next))
        next = plan_optional(next, live, plan, owners, end);
    return next ? plan_optional(next, live, plan, log, end) : NULL;
}

static bool has_one_that_differs(const struct catalog *catalog, const struct catalog *other)
{
    FOR_EACH_EXTENSION (each, catalog) {
        if (each->type == 0 || each->type >= EXTENSION_TYPES || (each->flags & EXTENSION_PREVIOUS))
            continue;

        const struct catalog_entry *entry =
            each->policy ? catalog_find(other, catalog->entries[each->policy - 1].name) : NULL;
        const struct extension *match = extension_find(other, each->type, entry, 0);
        size_t start = offsetof(struct extension, extent);

        if (match ? memcmp((const char *)each + start, (const char *)match + start,
                           min_u64(each->bytes, match->bytes) - start) != 0
                  : !(each->flags & EXTENSION_OPTIONAL))
            return true;
    }
    return false;
}

bool extensions_differ(const struct catalog *live, const struct catalog *next)
{
    return has_one_that_differs(live, next) || has_one_that_differs(next, live);
}

bool adds_optional_extension(const struct catalog *live, const struct catalog *next)
{
    FOR_EACH_EXTENSION (each, next) {
        if ((each->flags & EXTENSION_OPTIONAL) && !extension_find(live, each->type, NULL, 0))
            return true;
    }
    return false;
}
