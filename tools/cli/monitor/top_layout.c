#include "monitor/top_layout.h"

#include <stdlib.h>
#include <string.h>

#include "metrics/latency.h"
#include "metrics/policy_metrics.h"
#include "number.h"
#include "text.h"

#define DRY_RUN_MARK " (dry run)"

/* What a policy's row takes besides its name and its two sparklines. */
#define FIXED_COLUMNS  56
#define BAR_CELLS      5
#define NAME_WIDTH_MIN 24 /* a name is cut to no less */

/* Two headings, a blank line, and one that says how many policies are left out. */
#define FIXED_ROWS    4
#define KEYS_PRINTED  20
#define KEY_ROWS_KEPT 5

/* A blank line, two on Redis and a heading, besides a second row for each cluster policy. */
#define CLUSTER_ROWS 4

struct frame {
    FILE *file;
    const struct history *history;
    struct canvas canvas;
    int name_width;
    int spark_width;
};

static int clamp(int value, int least, int most)
{
    return value < least ? least : value > most ? most : value;
}

static void write_sparkline(const struct frame *frame, const double rates[TREND_LENGTH])
{
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const plain[] = {" ", "_", ".", ",", "-", "=", "+", "*", "#"};
    double peak = 0;

    for (int age = 0; age < frame->spark_width; age++)
        peak = rates[age] > peak ? rates[age] : peak;
    fputs(frame->spark_width > 0 ? " " : "", frame->file);
    for (int age = frame->spark_width - 1; age >= 0; age--) {
        int level = rates[age] > 0 ? 1 + (int)(rates[age] / peak * 7) : 0;
        fputs((frame->canvas.has_unicode ? blocks : plain)[level], frame->file);
    }
}

static void write_traffic(const struct frame *frame, uint64_t total,
                          const double rates[TREND_LENGTH])
{
    fprintf(frame->file, " %8s %6s", format_brief((double)total).text, format_brief(rates[0]).text);
    write_sparkline(frame, rates);
}

static void write_fill(const struct frame *frame, const ratemap_stats *stats)
{
    double fill = (double)stats->live_keys / (double)stats->capacity;
    const char *full = frame->canvas.has_unicode ? "█" : "#";
    const char *empty = frame->canvas.has_unicode ? "░" : ".";

    fprintf(frame->file, " %6s %4.0f%% ", format_brief((double)stats->live_keys).text, fill * 100);
    for (int cell = 0; cell < BAR_CELLS; cell++)
        fputs(fill * BAR_CELLS >= cell + 0.5 ? full : empty, frame->file);
}

static void write_name(const struct frame *frame, const struct policy_reading *policy)
{
    const char *mark = policy->info.dry_run ? DRY_RUN_MARK : "";
    int used =
        fprintf(frame->file, "%.*s%s", frame->name_width - (int)strlen(mark), policy->name, mark);

    fprintf(frame->file, "%*s", frame->name_width - used, "");
}

static double busyness(const struct trend *trend)
{
    double sum = 0;
    for (int age = 0; age < TREND_LENGTH; age++)
        sum += trend->allowed[age] + trend->denied[age];
    return sum;
}

/* Where not all fit, the busiest are shown, still in their order. */
static bool is_among_busiest(const struct history *history, size_t index, size_t shown)
{
    double own = busyness(&history->trends[index]);
    size_t ahead = 0;

    for (size_t i = 0; i < history->latest.count && ahead < shown; i++) {
        double other = busyness(&history->trends[i]);
        ahead += other > own || (other == own && i < index);
    }
    return ahead < shown;
}

static bool is_shown(const struct history *history, size_t index, size_t shown)
{
    return shown >= history->latest.count || is_among_busiest(history, index, shown);
}

static void write_policies(const struct frame *frame, size_t shown)
{
    const struct reading *reading = &frame->history->latest;
    int gap = frame->spark_width + (frame->spark_width > 0);

    fprintf(frame->file, "%-*s %8s %6s%*s %8s %6s%*s %6s %5s\n", frame->name_width, "POLICY",
            "ALLOWED", "/S", gap, "", "DENIED", "/S", gap, "", "KEYS", "FILL");
    for (size_t i = 0; i < reading->count; i++) {
        const ratemap_stats *stats = &reading->policies[i].stats;
        if (!is_shown(frame->history, i, shown))
            continue;
        write_name(frame, &reading->policies[i]);
        write_traffic(frame, stats->allowed, frame->history->trends[i].allowed);
        write_traffic(frame, stats->denied + stats->would_deny, frame->history->trends[i].denied);
        write_fill(frame, stats);
        fputc('\n', frame->file);
    }
    if (shown < reading->count)
        fprintf(frame->file, "and %zu more with less traffic\n", reading->count - shown);
}

static const char *state_of(const ratemap_sync_stats *sync)
{
    if (!sync->has_syncer)
        return "NO SYNCER";
    return sync->is_reachable ? "reachable" : "UNREACHABLE";
}

static void write_redis(const struct frame *frame)
{
    const ratemap_sync_stats *sync = &frame->history->latest.sync;
    struct latency latency = latency_of_calls(sync);

    fprintf(frame->file, "\nRedis: %s; errors %s, reconnects %s\n", state_of(sync),
            format_brief((double)sync->errors).text, format_brief((double)sync->reconnects).text);
    fprintf(frame->file, "Calls: %s, %s/s", format_brief((double)sync->calls).text,
            format_brief(frame->history->redis_calls).text);
    if (latency_samples(latency) > 0)
        fprintf(frame->file, "; p50 %.2f ms, p99 %.2f ms",
                (double)latency_percentile_ns(latency, 50) / (double)NS_PER_MS,
                (double)latency_percentile_ns(latency, 99) / (double)NS_PER_MS);
    fputc('\n', frame->file);
}

#define LEASE_COLUMNS " %8s %6s %6s %6s %6s %6s %8s %9s\n"

static void write_leases(const struct frame *frame, size_t shown)
{
    const struct reading *reading = &frame->history->latest;

    fprintf(frame->file, "%-*s" LEASE_COLUMNS, frame->name_width, "POLICY", "FALLBACK", "/S",
            "WAITED", "/S", "LEASES", "SIZE", "RETURNED", "OVERDRAWN");
    for (size_t i = 0; i < reading->count; i++) {
        const ratemap_stats *stats = &reading->policies[i].stats;
        const struct trend *trend = &frame->history->trends[i];
        if (!reading->policies[i].is_cluster || !is_shown(frame->history, i, shown))
            continue;
        write_name(frame, &reading->policies[i]);
        fprintf(frame->file, LEASE_COLUMNS, format_brief((double)stats->fallback).text,
                format_brief(trend->fallback).text, format_brief((double)stats->waited).text,
                format_brief(trend->waited).text, format_brief((double)stats->leases).text,
                format_brief(mean_lease(stats)).text, format_brief(stats->returned).text,
                format_brief(stats->overdrawn).text);
    }
}

struct offender {
    const struct policy_reading *policy;
    const ratemap_denied_key *key;
    int64_t quiet_seconds;
};

/* The library's order within a policy: each minute without a denial halves a key's weight. */
static uint64_t weight_of(const struct offender *offender)
{
    int64_t halvings = offender->quiet_seconds / 60;
    return halvings < 64 ? offender->key->denials >> halvings : 0;
}

static int compare_offenders(const void *a, const void *b)
{
    const struct offender *left = a, *right = b;

    if (weight_of(left) != weight_of(right))
        return weight_of(left) > weight_of(right) ? -1 : 1;
    return (left->quiet_seconds > right->quiet_seconds) -
           (left->quiet_seconds < right->quiet_seconds);
}

static size_t rank_offenders(const struct reading *reading, struct offender *offenders)
{
    size_t count = 0;

    for (size_t i = 0; i < reading->count; i++) {
        const struct policy_reading *policy = &reading->policies[i];
        for (int rank = 0; rank < policy->denied_key_count; rank++) {
            int64_t quiet = (reading->at_ns - policy->denied_keys[rank].last_ns) / NS_PER_SECOND;
            offenders[count++] =
                (struct offender){policy, &policy->denied_keys[rank], quiet > 0 ? quiet : 0};
        }
    }
    qsort(offenders, count, sizeof *offenders, compare_offenders);
    return count;
}

/* The key comes last, as its width on a terminal is not known. */
static void write_offenders(const struct frame *frame, size_t most)
{
    const struct reading *reading = &frame->history->latest;
    struct offender *offenders =
        calloc(reading->count * RATEMAP_DENIED_KEYS_MAX + 1, sizeof *offenders);
    size_t count = offenders ? rank_offenders(reading, offenders) : 0;

    if (count > 0)
        fprintf(frame->file, "\n%-*s %8s %6s  %s\n", frame->name_width, "POLICY", "DENIED", "LAST",
                "KEY");
    for (size_t i = 0; i < count && i < most; i++) {
        const ratemap_denied_key *key = offenders[i].key;
        write_name(frame, offenders[i].policy);
        fprintf(frame->file, " %8s %6s  ", format_brief((double)key->denials).text,
                format_age(offenders[i].quiet_seconds).text);
        write_truncated(frame->file, (ratemap_text){(const char *)key->key, key->key_len},
                        sizeof key->key);
        fputc('\n', frame->file);
    }
    free(offenders);
}

static int longest_name(const struct reading *reading)
{
    size_t longest = strlen("POLICY");

    for (size_t i = 0; i < reading->count; i++) {
        const struct policy_reading *policy = &reading->policies[i];
        size_t length = strlen(policy->name) + (policy->info.dry_run ? strlen(DRY_RUN_MARK) : 0);
        longest = length > longest ? length : longest;
    }
    return (int)longest;
}

static int policies_that_fit(const struct reading *reading, int rows)
{
    int room = rows - FIXED_ROWS - KEY_ROWS_KEPT;

    if (reading->cluster_count > 0) {
        room -= CLUSTER_ROWS;
        room -= clamp((int)reading->cluster_count, 0, (room + 1) / 2);
    }
    return clamp(room, 1, (int)reading->count);
}

void frame_write(FILE *file, const struct history *history, struct canvas canvas)
{
    struct frame frame = {file, history, canvas, longest_name(&history->latest), 0};
    int policies = (int)history->latest.count, keys = KEYS_PRINTED;

    if (canvas.columns > 0) {
        int spare = canvas.columns - FIXED_COLUMNS;
        frame.name_width = clamp(frame.name_width, 0, clamp(spare, NAME_WIDTH_MIN, INT16_MAX));
        frame.spark_width = clamp((spare - frame.name_width) / 2, 0, TREND_LENGTH);
        policies = policies_that_fit(&history->latest, canvas.rows);
        keys = clamp(canvas.rows - policies, 0, INT16_MAX);
    }
    write_policies(&frame, (size_t)policies);
    if (history->latest.cluster_count > 0) {
        write_redis(&frame);
        write_leases(&frame, (size_t)policies);
    }
    write_offenders(&frame, (size_t)keys);
}
