#include "region/extension_plan.h"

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

static struct catalog *plan_policy(struct catalog *next, uint64_t index, const struct catalog *live,
                                   const struct config *config)
{
    const struct catalog_entry *old = catalog_find(live, next->entries[index].name);
    struct policy was = old ? entry_configured_policy(live, old) : (struct policy){0};
    const struct policy *policy = index < config->policy_count ? &config->policies[index] : &was;

    if (next->entries[index].previous.offset != 0)
        next = add_calendar(next, index, EXTENSION_PREVIOUS, was.calendar);
    if (policy->ban.step_count > 0)
        next = extension_add(next, (struct extension){.type = EXTENSION_BAN, .policy = index + 1},
                             &policy->ban, sizeof policy->ban);
    return add_calendar(next, index, 0, policy->calendar);
}

static struct catalog *plan_denial_log(struct catalog *next, const struct catalog *live,
                                       struct plan plan, uint64_t *end)
{
    const struct region_settings *settings = &plan.config->region;
    const struct extension *old = extension_find(live, EXTENSION_DENIAL_LOG, NULL, 0);
    const struct stored_denial_log *was = old ? (const void *)old->payload : NULL;
    struct stored_denial_log log = {settings->denial_log};
    struct extension header = {.type = EXTENSION_DENIAL_LOG, .flags = EXTENSION_OPTIONAL};

    if (!old && plan.adds_no_denial_log)
        return next;
    if (old && !plan.removes_missing && !settings->has_denial_log)
        log = *was;
    header.extent = old && was->entries == log.entries
                        ? old->extent
                        : allocate_extent(end, denial_log_bytes(log.entries));
    return extension_add(next, header, &log, sizeof log);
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

struct catalog *plan_extensions(struct catalog *next, const struct catalog *live, struct plan plan,
                                uint64_t *end)
{
    next->needs_extensions = extension_find_unknown(live) != NULL;
    next = extensions_start(next);
    for (uint64_t i = 0; next && i < next->count; i++)
        next = plan_policy(next, i, live, plan.config);
    next = plan_http(next, live, plan);
    next = next ? plan_records(next, live, plan, end) : NULL;
    return next ? plan_denial_log(next, live, plan, end) : NULL;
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
                  : each->type != EXTENSION_DENIAL_LOG)
            return true;
    }
    return false;
}

bool extensions_differ(const struct catalog *live, const struct catalog *next)
{
    return has_one_that_differs(live, next) || has_one_that_differs(next, live);
}
