/* A run uses a private region whose policies copy only the limits from the policy file. A client's
 * key there is its index. Each check is a copy of the request that a route has made, so it keeps
 * that route's terms.
 *
 * With `ban_scope = client`, each request is checked as a route's, so that the library bans and
 * denies its address as it does in a server.
 */
#include "replay/decider.h"

#include <inttypes.h>
#include <stdlib.h>

#include "number.h"
#include "output.h"
#include "replay/alloc.h"
#include "replay/progress.h"
#include "replay/required_limit.h"
#include "replay/text.h"

#define TABLE_GROWTH       4
#define FIRST_BAN_CAPACITY 4096

/* ---- Settings ---- */

static struct policy_setting setting_of(const struct replay_policy *policy)
{
    const ratemap_policy_info *info = &policy->info;
    uint64_t clients = policy_is_simulated(policy) ? policy->clients : 0;

    return (struct policy_setting){.count = info->count,
                                   .burst = info->burst,
                                   .queue = info->queue,
                                   .clients = clients,
                                   .keys = clients < info->keys ? clients : info->keys};
}

struct policy_setting setting_with(const struct replay_policy *policy, enum setting_kind kind,
                                   uint64_t amount)
{
    struct policy_setting setting = setting_of(policy);

    if (kind == SETTING_LIMIT)
        setting.count = (double)amount;
    if (kind == SETTING_SIZE || (bucket_size_tracks_limit(policy) && amount > 0))
        *(policy_is(policy, "leaky-bucket") ? &setting.queue : &setting.burst) = (double)amount;
    return setting;
}

struct decider *decider_create(const struct traffic *traffic)
{
    struct decider *decider = xcalloc(1, sizeof *decider);

    decider->traffic = traffic;
    decider->has_bans = true;
    decider->ban_capacity = FIRST_BAN_CAPACITY;
    decider->settings = xcalloc(traffic->policy_count, sizeof *decider->settings);
    for (size_t i = 0; i < traffic->policy_count; i++)
        decider->settings[i] = setting_of(&traffic->policies[i]);
    return decider;
}

void decider_free(struct decider *decider)
{
    free(decider->pending.heap);
    free(decider->settings);
    free(decider);
}

static void enlarge_table(struct policy_setting *setting)
{
    uint64_t keys = setting->keys * TABLE_GROWTH, clients = setting->clients;

    setting->keys = setting->keys < clients && clients < keys ? clients : keys;
}

/* Each region has its own hash seed, so a table that barely fitted may not fit again. */
void decider_add_headroom(struct decider *decider)
{
    for (size_t i = 0; i < decider->traffic->policy_count; i++) {
        if (decider->settings[i].keys < decider->settings[i].clients)
            enlarge_table(&decider->settings[i]);
    }
}

/* ---- The region ---- */

static void write_policy(FILE *file, const struct replay_policy *policy,
                         const struct policy_setting *setting, bool has_bans)
{
    const ratemap_policy_info *info = &policy->info;

    fprintf(file,
            "[policy %s]\nalgorithm = %s\nkeys = %" PRIu64
            "\nwhen_full = deny\nrecord_keys = false\n",
            policy->name, info->algorithm, setting->keys);
    if (info->calendar)
        fprintf(file, "limit = %.6f/%s\ntimezone = %s\n", setting->count, info->calendar,
                info->timezone);
    else if (info->is_in_flight)
        fprintf(file, "limit = %.0f\nhold = %" PRId64 ".%06" PRId64 "ms\n", setting->count,
                info->period_ns / NS_PER_MS, info->period_ns % NS_PER_MS);
    else
        fprintf(file, "limit = %.6f/%" PRId64 ".%06" PRId64 "ms\n", setting->count,
                info->period_ns / NS_PER_MS, info->period_ns % NS_PER_MS);
    if (is_fair_share(info))
        fprintf(file, "reserve = %s\n", format_amount(info->reserve).text);
    if (info->ban_scope && has_bans)
        fprintf(file, "ban = %s\nban_scope = %s\n", info->ban, info->ban_scope);
    if (info->burst > 0)
        fprintf(file, "burst = %.3f\n", setting->burst);
    if (policy_is(policy, "leaky-bucket"))
        fprintf(file, "queue = %.3f\n", setting->queue);
    if (info->align && !info->calendar)
        fprintf(file, "align = %s\n", info->align);
}

bool setting_is_valid(const struct replay_policy *policy, struct policy_setting setting)
{
    struct text_buffer buffer;
    ratemap_options options = {.size = sizeof options, .flags = RATEMAP_OPEN_VALIDATE_ONLY};

    setting.keys = 1;
    if (text_buffer_open(&buffer))
        write_policy(buffer.file, policy, &setting, false);

    options.policy_text = text_buffer_close(&buffer) ? buffer.text : NULL;
    ratemap *map = ratemap_open_with(&options, NULL);
    bool is_valid = map != NULL;
    ratemap_close(map);
    free(buffer.text);
    return is_valid;
}

static enum run_result fail(const char *what, const char *cause)
{
    progress_clear();
    print_error("cannot %s for the simulation: %s", what, cause);
    return RUN_FAILED;
}

/* An address's key is already its network, whose first address stands for it. */
static enum run_result open_region(struct decider *decider)
{
    const struct traffic *traffic = decider->traffic;
    struct text_buffer buffer;
    ratemap_error error = {RATEMAP_ERR_MEMORY, "out of memory"};

    if (text_buffer_open(&buffer)) {
        fprintf(buffer.file,
                "[ratemap]\ndenial_log = off\nmax_records = 1\nmax_auto_bans = %" PRIu64
                "\n[http]\nipv6_prefix = 128\n",
                decider->ban_capacity);
        for (size_t i = 0; i < traffic->policy_count; i++) {
            if (decider->settings[i].clients > 0)
                write_policy(buffer.file, &traffic->policies[i], &decider->settings[i],
                             decider->has_bans);
        }
    }

    decider->map = text_buffer_close(&buffer) ? ratemap_open_text(buffer.text, &error) : NULL;
    free(buffer.text);
    if (!decider->map)
        return fail("create a region", error.message);
    for (size_t i = 0; i < traffic->policy_count; i++) {
        const struct replay_policy *policy = &traffic->policies[i];
        struct policy_setting *setting = &decider->settings[i];

        setting->handle = ratemap_find(decider->map, policy->name);
        setting->gives_only_verdicts =
            setting->handle && !decider->needs_details && setting->keys >= setting->clients &&
            !policy->needs_response && !policy_is(policy, "leaky-bucket");
    }
    return RUN_DONE;
}

enum run_result decider_start(struct decider *decider)
{
    decider->pending.count = 0;
    for (size_t i = 0; i < decider->traffic->policy_count; i++) {
        if (decider->settings[i].clients > 0)
            return open_region(decider);
    }
    return RUN_DONE;
}

/* Returns false if a ban, or the memory of its step, may have been evicted. A key's ban may come
 * with one of an address. */
static bool count_bans(struct decider *decider)
{
    const struct traffic *traffic = decider->traffic;
    uint64_t bans = 0, clients = 0;

    for (size_t i = 0; i < traffic->policy_count; i++) {
        const struct replay_policy *policy = &traffic->policies[i];
        struct policy_setting *setting = &decider->settings[i];
        ratemap_stats stats = {.size = sizeof stats};

        if (policy->info.ban_scope && ratemap_policy_stats(setting->handle, &stats) == RATEMAP_OK)
            setting->bans_started = stats.bans_started;
        bans += setting->bans_started * (traffic->has_client_bans ? 2 : 1);
        clients += policy->info.ban_scope || policy->is_client_ban ? policy->clients : 0;
    }

    uint64_t needed = bans < 2 * clients ? bans : 2 * clients;
    if (needed <= decider->ban_capacity)
        return true;
    decider->ban_capacity = 2 * needed;
    return false;
}

static enum run_result table_is_full(struct decider *decider, uint16_t policy)
{
    struct policy_setting *setting = &decider->settings[policy];

    setting->is_too_small |= setting->keys == decider->traffic->policies[policy].info.keys;
    enlarge_table(setting);
    return RUN_TABLE_FULL;
}

/* A check is faster without a decision, but then does not tell that its table is full. So that is
 * done only with a table that has room for every client, and its counter is read afterwards. */
static bool has_filled_unnoticed(const struct policy_setting *setting)
{
    ratemap_stats stats = {.size = sizeof stats};

    return setting->gives_only_verdicts &&
           ratemap_policy_stats(setting->handle, &stats) == RATEMAP_OK && stats.table_full > 0;
}

enum run_result decider_stop(struct decider *decider, enum run_result result)
{
    for (size_t i = 0; result == RUN_DONE && i < decider->traffic->policy_count; i++) {
        if (has_filled_unnoticed(&decider->settings[i]))
            result = table_is_full(decider, (uint16_t)i);
    }
    if (result == RUN_DONE && decider->has_bans && !count_bans(decider))
        result = RUN_TABLE_FULL;
    ratemap_close(decider->map);
    decider->map = NULL;
    return result;
}

/* ---- Deciding and settling ---- */

static void copy_request(const struct decider *decider, const struct route_check *check,
                         uint32_t charge, int64_t now_ns, ratemap_request *request)
{
    *request = check->request;
    request->policy = decider->settings[check->policy].handle;
    request->key = &decider->traffic->charges[charge];
    request->key_len = sizeof *decider->traffic->charges;
    request->now_ns = now_ns;
}

/* The response's headers are not kept, so a later charge uses the cost that they gave. */
static enum run_result settle_next(struct decider *decider)
{
    struct pending_settlement due = settlement_queue_take(&decider->pending);
    const struct outcome *outcome = &decider->traffic->outcomes[due.charge];
    ratemap_http_response response = {
        .size = sizeof response, .status = outcome->status, .elapsed_ns = outcome->wait_ns};
    ratemap_request request;

    /* A permit that has outlasted `hold` is already free. */
    if (due.check->takes_permit) {
        ratemap_release(due.decision.policy, due.decision.permit);
        return RUN_DONE;
    }
    copy_request(decider, due.check, due.charge, due.checked_ns, &request);

    int status = request.flags & RATEMAP_CHARGE_LATER
                     ? ratemap_charge_at(request.policy, request.key, request.key_len,
                                         outcome->cost, due.due_ns, NULL)
                     : ratemap_settle(&request, &due.decision, 1, &response);
    if (status == RATEMAP_DENIED)
        return table_is_full(decider, due.check->policy);
    return status < 0 ? fail("settle a request", ratemap_strerror(status)) : RUN_DONE;
}

static void await_response(struct decider *decider, const struct route_check *check,
                           uint32_t charge, int64_t now_ns, const ratemap_decision *decision)
{
    const struct outcome *outcome = &decider->traffic->outcomes[charge];
    double charged = check->request.flags & RATEMAP_CHARGE_LATER ? 0 : check->request.cost;
    int64_t due_ns;

    if (outcome->is_known && (check->takes_permit || outcome->cost != charged) &&
        !__builtin_add_overflow(now_ns, outcome->wait_ns, &due_ns) &&
        !__builtin_add_overflow(due_ns, decision->delay_ns, &due_ns))
        settlement_queue_add(&decider->pending, &(struct pending_settlement){due_ns, now_ns, charge,
                                                                             check, *decision});
}

static void set_verdict(ratemap_decision *decision, const ratemap_request *request, int status)
{
    decision->status = status;
    decision->allowed = status == RATEMAP_OK;
    decision->reason = decision->allowed ? RATEMAP_REASON_OK : RATEMAP_REASON_LIMIT;
    decision->policy = request->policy;
    decision->delay_ns = 0;
}

static int check_limits(struct decider *decider, const struct route_check *first, size_t count,
                        ratemap_decision *decision)
{
    const ratemap_request *only = decider->checks;

    /* ratemap_check_at takes no flags, and so no weight. */
    if (count > 1 || (only->flags & RATEMAP_CHARGE_LATER) ||
        is_fair_share(&decider->traffic->policies[first->policy].info))
        return ratemap_check_all(decider->checks, count, decision, decider->each);

    ratemap_decision *out =
        decider->settings[first->policy].gives_only_verdicts ? NULL : decider->each;
    int status =
        ratemap_check_at(only->policy, only->key, only->key_len, only->cost, only->now_ns, out);
    if (out) {
        *decision = *out;
    } else {
        set_verdict(decision, only, status);
        set_verdict(decider->each, only, status);
    }
    return status;
}

/* The region has no routes, so the match is empty unless the address is banned. */
static int check_with_address(struct decider *decider, const struct request *request, size_t count,
                              ratemap_decision *decision)
{
    const struct traffic *traffic = decider->traffic;
    ratemap_text key = client_key(
        &traffic->clients, &traffic->clients.all[traffic->charges[request->first_charge + count]]);
    const char *slash = memchr(key.start, '/', key.length);
    ratemap_http_request http = {
        .size = sizeof http,
        .target = TEXT_OF("/"),
        .peer_text = {key.start, slash ? (size_t)(slash - key.start) : key.length},
        .flags = RATEMAP_AT,
        .now_ns = request->time_ns,
    };
    int status = ratemap_route_match(decider->map, &http, &decider->match);

    if (status < 0)
        return status;
    decider->is_address_banned = decider->match.count > 0;
    if (decider->is_address_banned) {
        memset(decider->each, 0, count * sizeof *decider->each);
    } else {
        decider->match.count = count;
        memcpy(decider->match.requests, decider->checks, count * sizeof *decider->checks);
    }
    status = ratemap_route_check(&decider->match, decision, decider->each);
    decider->checks[count].policy = NULL;
    decider->each[count] = (ratemap_decision){.allowed = !decider->is_address_banned};
    return status;
}

enum run_result decider_decide(struct decider *decider, const struct request *request,
                               uint32_t client, ratemap_decision *decision)
{
    const struct traffic *traffic = decider->traffic;
    const struct check_set *set = &traffic->sets[request->check_set];
    uint16_t made[RATEMAP_REQUESTS_MAX];
    size_t count = 0;

    made[0] = 0;
    if (request->charge_count == 0 || !decider->map) {
        *decision = decider->each[0] = (ratemap_decision){.allowed = true};
        return RUN_DONE;
    }
    while (settlement_queue_has_due(&decider->pending, request->time_ns)) {
        enum run_result result = settle_next(decider);
        if (result != RUN_DONE)
            return result;
    }
    for (uint16_t i = 0; i < set->limit_count; i++) {
        if (client != EVERY_CLIENT && traffic->charges[request->first_charge + i] != client)
            continue;
        copy_request(decider, &set->checks[i], request->first_charge + i, request->time_ns,
                     &decider->checks[count]);
        made[count++] = i;
    }

    int status = traffic->has_client_bans && decider->has_bans
                     ? check_with_address(decider, request, count, decision)
                     : check_limits(decider, &set->checks[made[0]], count, decision);
    if (status < 0)
        return fail("check a request", ratemap_strerror(status));
    for (size_t i = 0; i < count; i++) {
        const struct route_check *check = &set->checks[made[i]];

        if (decider->each[i].reason == RATEMAP_REASON_TABLE_FULL)
            return table_is_full(decider, check->policy);
        if ((check->needs_response || check->takes_permit) && status == RATEMAP_OK)
            await_response(decider, check, request->first_charge + made[i], request->time_ns,
                           &decider->each[i]);
    }
    return RUN_DONE;
}
