#include "monitor/top_layout.h"

#include <stdlib.h>
#include <string.h>

#include "metrics/latency.h"
#include "metrics/policy_metrics.h"
#include "number.h"
#include "output.h"
#include "policy_kind.h"

#define DRY_RUN_MARK " (dry run)"

/* The width of a policy's row, excluding its name and its two sparklines. */
#define FIXED_COLUMNS  56
#define BAR_CELLS      5
#define NAME_WIDTH_MIN 24 /* names are never truncated below this */

/* Two headings, a blank line, and the line that counts the hidden policies. */
#define FIXED_ROWS   4
#define KEYS_PRINTED 20
#define KEY_ROWS_MIN 5

/* A blank line, two lines about Redis and a heading. Each cluster policy adds one more row. */
#define CLUSTER_ROWS 4

/* A blank line, two lines about the region and a heading. Each policy with records adds a row. */
#define RECORD_ROWS 4

/* A blank line and a heading. Each policy with capacity adds a row. */
#define CAPACITY_ROWS    2
#define HEAVY_KEYS_SHOWN 5 /* for each policy */

struct layout {
    FILE *file;
    const struct rate_history *history;
    struct terminal terminal;
    int name_width;
    int spark_width;
};

static int clamp(int value, int min, int max)
{
    return value < min ? min : value > max ? max : value;
}

static void write_sparkline(const struct layout *layout, const double rates[RATE_SAMPLES])
{
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const plain[] = {" ", "_", ".", ",", "-", "=", "+", "*", "#"};
    double peak = 0;

    for (int age = 0; age < layout->spark_width; age++)
        peak = rates[age] > peak ? rates[age] : peak;
    fputs(layout->spark_width > 0 ? " " : "", layout->file);
    for (int age = layout->spark_width - 1; age >= 0; age--) {
        int level = rates[age] > 0 ? 1 + (int)(rates[age] / peak * 7) : 0;
        fputs((layout->terminal.has_unicode ? blocks : plain)[level], layout->file);
    }
}

static void write_traffic(const struct layout *layout, uint64_t total,
                          const double rates[RATE_SAMPLES])
{
    fprintf(layout->file, " %8s %6s", format_si((double)total).text, format_si(rates[0]).text);
    write_sparkline(layout, rates);
}

static void write_bar(const struct layout *layout, double fill)
{
    const char *full = layout->terminal.has_unicode ? "█" : "#";
    const char *empty = layout->terminal.has_unicode ? "░" : ".";

    fprintf(layout->file, " %4.0f%% ", fill * 100);
    for (int cell = 0; cell < BAR_CELLS; cell++)
        fputs(fill * BAR_CELLS >= cell + 0.5 ? full : empty, layout->file);
}

static void write_name(const struct layout *layout, const struct policy_snapshot *policy)
{
    const char *mark = policy->info.dry_run ? DRY_RUN_MARK : "";
    int used =
        fprintf(layout->file, "%.*s%s", layout->name_width - (int)strlen(mark), policy->name, mark);

    fprintf(layout->file, "%*s", layout->name_width - used, "");
}

static double recent_traffic(const struct policy_rates *rates)
{
    double sum = 0;
    for (int age = 0; age < RATE_SAMPLES; age++)
        sum += rates->allowed[age] + rates->denied[age];
    return sum;
}

/* If not all policies fit, the busiest are shown, in their original order. */
static bool is_shown(const struct rate_history *history, size_t index, size_t shown)
{
    double own = recent_traffic(&history->rates[index]);
    size_t ahead = 0;

    if (shown >= history->latest.count)
        return true;
    for (size_t i = 0; i < history->latest.count && ahead < shown; i++) {
        double other = recent_traffic(&history->rates[i]);
        ahead += other > own || (other == own && i < index);
    }
    return ahead < shown;
}

static void write_policies(const struct layout *layout, size_t shown)
{
    const struct snapshot *snapshot = &layout->history->latest;
    int gap = layout->spark_width + (layout->spark_width > 0);

    fprintf(layout->file, "%-*s %8s %6s%*s %8s %6s%*s %6s %5s\n", layout->name_width, "POLICY",
            "ALLOWED", "/S", gap, "", "DENIED", "/S", gap, "", "KEYS", "FILL");
    for (size_t i = 0; i < snapshot->count; i++) {
        const ratemap_stats *stats = &snapshot->policies[i].stats;
        if (!is_shown(layout->history, i, shown))
            continue;
        write_name(layout, &snapshot->policies[i]);
        write_traffic(layout, stats->allowed, layout->history->rates[i].allowed);
        write_traffic(layout, stats->denied + stats->would_deny, layout->history->rates[i].denied);
        fprintf(layout->file, " %6s", format_si((double)stats->live_keys).text);
        write_bar(layout, (double)stats->live_keys / (double)stats->capacity);
        fputc('\n', layout->file);
    }
    if (shown < snapshot->count)
        fprintf(layout->file, "and %zu more with less traffic\n", snapshot->count - shown);
}

#define CAPACITY_COLUMNS " %8s %8s %8s %9s"

static double share_of_total(const struct policy_snapshot *policy, double in_use)
{
    return policy->info.count > 0 ? in_use / policy->info.count : 0;
}

/* Concurrency limits each key, so only a fair share has a total to fill. */
static void write_capacity(const struct layout *layout, size_t shown)
{
    const struct snapshot *snapshot = &layout->history->latest;

    fprintf(layout->file, "\n%-*s" CAPACITY_COLUMNS " %5s\n", layout->name_width, "POLICY",
            "IN USE", "LIMIT", "WAITING", "RECLAIMED", "USED");
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct policy_snapshot *policy = &snapshot->policies[i];
        if (!policy_has_capacity(policy) || !is_shown(layout->history, i, shown))
            continue;
        write_name(layout, policy);
        fprintf(layout->file, CAPACITY_COLUMNS, format_si(policy->stats.in_use).text,
                format_si(policy->info.count).text, format_si((double)policy->stats.waiting).text,
                format_si((double)policy->stats.reclaimed).text);
        if (is_fair_share(&policy->info))
            write_bar(layout, share_of_total(policy, policy->stats.in_use));
        fputc('\n', layout->file);
    }
}

static void write_heaviest_keys(const struct layout *layout, size_t shown)
{
    const struct snapshot *snapshot = &layout->history->latest;
    bool has_heading = false;

    for (size_t i = 0; i < snapshot->count; i++) {
        const struct policy_snapshot *policy = &snapshot->policies[i];
        int count = is_shown(layout->history, i, shown) ? policy->heavy_key_count : 0;

        for (int rank = 0; rank < count && rank < HEAVY_KEYS_SHOWN; rank++) {
            const ratemap_heaviest_key *key = &policy->heavy_keys[rank];

            if (!has_heading)
                fprintf(layout->file, "\n%-*s %8s %6s  %s\n", layout->name_width, "POLICY",
                        "IN USE", "SHARE", "KEY");
            has_heading = true;
            write_name(layout, policy);
            fprintf(layout->file, " %8s %5.0f%%  ", format_si(key->in_use).text,
                    share_of_total(policy, key->in_use) * 100);
            write_escaped(layout->file, (const char *)key->key, key->key_len);
            fputc('\n', layout->file);
        }
    }
}

static const char *redis_state(const ratemap_sync_stats *sync)
{
    if (!sync->has_syncer)
        return "NO SYNCER";
    return sync->is_reachable ? "reachable" : "UNREACHABLE";
}

static void write_redis(const struct layout *layout)
{
    const ratemap_sync_stats *sync = &layout->history->latest.sync;
    struct latency latency = LATENCY_OF(sync);

    fprintf(layout->file, "\nRedis: %s; errors %s, reconnects %s\n", redis_state(sync),
            format_si((double)sync->errors).text, format_si((double)sync->reconnects).text);
    fprintf(layout->file, "Calls: %s, %s/s", format_si((double)sync->calls).text,
            format_si(layout->history->redis_calls).text);
    if (latency_samples(latency) > 0)
        fprintf(layout->file, "; p50 %.2f ms, p99 %.2f ms",
                (double)latency_percentile_ns(latency, 50) / (double)NS_PER_MS,
                (double)latency_percentile_ns(latency, 99) / (double)NS_PER_MS);
    fputc('\n', layout->file);
}

#define LEASE_COLUMNS " %8s %6s %6s %6s %6s %6s %8s %9s\n"

static void write_leases(const struct layout *layout, size_t shown)
{
    const struct snapshot *snapshot = &layout->history->latest;

    fprintf(layout->file, "%-*s" LEASE_COLUMNS, layout->name_width, "POLICY", "FALLBACK", "/S",
            "WAITED", "/S", "LEASES", "SIZE", "RETURNED", "OVERDRAWN");
    for (size_t i = 0; i < snapshot->count; i++) {
        const ratemap_stats *stats = &snapshot->policies[i].stats;
        const struct policy_rates *rates = &layout->history->rates[i];
        if (!policy_is_cluster(&snapshot->policies[i]) || !is_shown(layout->history, i, shown))
            continue;
        write_name(layout, &snapshot->policies[i]);
        fprintf(layout->file, LEASE_COLUMNS, format_si((double)stats->fallback).text,
                format_si(rates->fallback).text, format_si((double)stats->waited).text,
                format_si(rates->waited).text, format_si((double)stats->leases).text,
                format_si(mean_lease(stats)).text, format_si(stats->returned).text,
                format_si(stats->overdrawn).text);
    }
}

static void write_record_totals(const struct layout *layout)
{
    const struct snapshot *snapshot = &layout->history->latest;
    const ratemap_record_stats *stats = &snapshot->record_stats;

    fprintf(layout->file, "\nNetworks: %s banned, %s allowed; %s requests denied by their bans\n",
            format_si((double)snapshot->networks.bans).text,
            format_si((double)snapshot->networks.allowed).text,
            format_si((double)snapshot->http.banned).text);
    fprintf(layout->file, "Records: %s of %s, %s unsynced; automatic bans: %s of %s, %s evicted\n",
            format_si((double)stats->records).text, format_si((double)stats->max_records).text,
            format_si((double)stats->unsynced).text, format_si((double)stats->auto_bans).text,
            format_si((double)stats->max_auto_bans).text,
            format_si((double)stats->evicted_bans).text);
}

#define RECORD_COLUMNS " %8s %8s %9s %8s\n"

static void write_records(const struct layout *layout, size_t shown)
{
    const struct snapshot *snapshot = &layout->history->latest;
    bool has_heading = false;

    for (size_t i = 0; i < snapshot->count; i++) {
        const struct policy_snapshot *policy = &snapshot->policies[i];
        if (!policy_uses_records(policy) || !is_shown(layout->history, i, shown))
            continue;
        if (!has_heading)
            fprintf(layout->file, "%-*s" RECORD_COLUMNS, layout->name_width, "POLICY", "BANS",
                    "STARTED", "OVERRIDES", "CREDITS");
        has_heading = true;
        write_name(layout, policy);
        fprintf(layout->file, RECORD_COLUMNS, format_si((double)policy->records.bans).text,
                format_si((double)policy->stats.bans_started).text,
                format_si((double)policy->records.overrides).text,
                format_si((double)policy->records.credits).text);
    }
}

struct ranked_key {
    const struct policy_snapshot *policy;
    const ratemap_denied_key *key;
    int64_t idle_seconds;
};

/* The library's ranking: each minute without a denial halves a key's weight. */
static uint64_t weight_of(const struct ranked_key *ranked)
{
    int64_t halvings = ranked->idle_seconds / 60;
    return halvings < 64 ? ranked->key->denials >> halvings : 0;
}

static int compare_ranked_keys(const void *a, const void *b)
{
    const struct ranked_key *left = a, *right = b;

    if (weight_of(left) != weight_of(right))
        return weight_of(left) > weight_of(right) ? -1 : 1;
    return (left->idle_seconds > right->idle_seconds) - (left->idle_seconds < right->idle_seconds);
}

static size_t rank_denied_keys(const struct snapshot *snapshot, struct ranked_key *ranking)
{
    size_t count = 0;

    for (size_t i = 0; i < snapshot->count; i++) {
        const struct policy_snapshot *policy = &snapshot->policies[i];
        for (int rank = 0; rank < policy->denied_key_count; rank++) {
            int64_t idle = (snapshot->at_ns - policy->denied_keys[rank].last_ns) / NS_PER_SECOND;
            ranking[count++] =
                (struct ranked_key){policy, &policy->denied_keys[rank], idle > 0 ? idle : 0};
        }
    }
    qsort(ranking, count, sizeof *ranking, compare_ranked_keys);
    return count;
}

/* The key is the last column, because its display width is unknown. */
static void write_denied_keys(const struct layout *layout, size_t max)
{
    const struct snapshot *snapshot = &layout->history->latest;
    struct ranked_key *ranking =
        calloc(snapshot->count * RATEMAP_DENIED_KEYS_MAX + 1, sizeof *ranking);
    size_t count = ranking ? rank_denied_keys(snapshot, ranking) : 0;

    if (count > 0)
        fprintf(layout->file, "\n%-*s %8s %6s  %s\n", layout->name_width, "POLICY", "DENIED",
                "LAST", "KEY");
    for (size_t i = 0; i < count && i < max; i++) {
        const ratemap_denied_key *key = ranking[i].key;
        write_name(layout, ranking[i].policy);
        fprintf(layout->file, " %8s %6s  ", format_si((double)key->denials).text,
                format_age(ranking[i].idle_seconds).text);
        write_truncated(layout->file, (ratemap_text){(const char *)key->key, key->key_len},
                        sizeof key->key);
        fputc('\n', layout->file);
    }
    free(ranking);
}

static int longest_name(const struct snapshot *snapshot)
{
    int longest = widen_column(0, "POLICY");

    for (size_t i = 0; i < snapshot->count; i++) {
        int mark = snapshot->policies[i].info.dry_run ? (int)strlen(DRY_RUN_MARK) : 0;
        longest = mark + widen_column(longest - mark, snapshot->policies[i].name);
    }
    return longest;
}

/* The rows that are left after a table of the policies that pass the filter. */
static int rows_after(int free_rows, int fixed_rows, const struct snapshot *snapshot,
                      policy_filter *filter)
{
    free_rows -= fixed_rows;
    return free_rows - clamp((int)snapshot_count(snapshot, filter), 0, (free_rows + 1) / 2);
}

static int policies_that_fit(const struct snapshot *snapshot, int rows)
{
    int free_rows = rows - FIXED_ROWS - KEY_ROWS_MIN;

    if (snapshot_count(snapshot, policy_has_capacity) > 0)
        free_rows = rows_after(free_rows, CAPACITY_ROWS, snapshot, policy_has_capacity);
    if (snapshot_count(snapshot, policy_is_cluster) > 0)
        free_rows = rows_after(free_rows, CLUSTER_ROWS, snapshot, policy_is_cluster);
    if (snapshot_uses_records(snapshot))
        free_rows = rows_after(free_rows, RECORD_ROWS, snapshot, policy_uses_records);
    return clamp(free_rows, 1, (int)snapshot->count);
}

void top_write_screen(FILE *file, const struct rate_history *history, struct terminal terminal)
{
    struct layout layout = {file, history, terminal, longest_name(&history->latest), 0};
    int policies = (int)history->latest.count, keys = KEYS_PRINTED;

    if (terminal.columns > 0) {
        int spare = terminal.columns - FIXED_COLUMNS;
        layout.name_width = clamp(layout.name_width, 0, clamp(spare, NAME_WIDTH_MIN, INT16_MAX));
        layout.spark_width = clamp((spare - layout.name_width) / 2, 0, RATE_SAMPLES);
        policies = policies_that_fit(&history->latest, terminal.rows);
        keys = clamp(terminal.rows - policies, 0, INT16_MAX);
    }
    write_policies(&layout, (size_t)policies);
    if (snapshot_count(&history->latest, policy_has_capacity) > 0)
        write_capacity(&layout, (size_t)policies);
    if (snapshot_count(&history->latest, policy_is_cluster) > 0) {
        write_redis(&layout);
        write_leases(&layout, (size_t)policies);
    }
    if (snapshot_uses_records(&history->latest)) {
        write_record_totals(&layout);
        write_records(&layout, (size_t)policies);
    }
    write_heaviest_keys(&layout, (size_t)policies);
    write_denied_keys(&layout, (size_t)keys);
}
