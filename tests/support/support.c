#include "support/support.h"

#include <ftw.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "limiter/map.h"

/* Criterion gives each test a process of its own, and so its own copy of these. */
static ratemap *maps[512];
static size_t map_count;
static char directory[64];
static char paths[64][128];
static size_t path_count;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void clean_up(void)
{
    while (map_count > 0)
        ratemap_close(maps[--map_count]);
    if (directory[0])
        nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

ratemap *open_text(const char *format, ...)
{
    char text[1024];
    ratemap_error error;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    ratemap *map = ratemap_open_text(text, &error);
    cr_assert_not_null(map, "%s", error.message);
    cr_assert_lt(map_count, COUNT_OF(maps));
    maps[map_count++] = map;
    return map;
}

ratemap_policy *open_policy(const char *format, ...)
{
    char settings[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(settings, sizeof settings, format, arguments);
    va_end(arguments);
    return ratemap_find(open_text("[policy p]\n%s", settings), "p");
}

ratemap_policy *open_algorithm(size_t algorithm, int count, const char *period, const char *more)
{
    return ratemap_find(open_text("%s", policy_text(algorithm, count, period, more).text), "p");
}

void apply_policy(ratemap_policy *policy, const char *format, ...)
{
    char text[512] = "[policy p]\n";
    ratemap_error error;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text + strlen(text), sizeof text - strlen(text), format, arguments);
    va_end(arguments);
    if (ratemap_apply_text(policy->map, text, &error) != RATEMAP_OK)
        cr_assert_fail("%s", error.message);
}

uint64_t fingerprint(const ratemap_policy *policy, const char *key)
{
    return fingerprint_of(hash_key(policy->map->region.secret, key, strlen(key)));
}

ratemap_stats stats_of(ratemap_policy *policy)
{
    ratemap_stats stats = {.size = sizeof stats};

    cr_assert_eq(ratemap_policy_stats(policy, &stats), RATEMAP_OK);
    return stats;
}

void scratch_under(const char *parent)
{
    snprintf(directory, sizeof directory, "%s/ratemap-test-XXXXXX", parent);
    cr_assert_not_null(mkdtemp(directory));
}

const char *scratch_path(const char *name)
{
    if (!directory[0])
        scratch_under("/tmp");
    for (size_t i = 0; i < path_count; i++) {
        if (strcmp(paths[i] + strlen(directory) + 1, name) == 0)
            return paths[i];
    }
    cr_assert_lt(path_count, COUNT_OF(paths));
    snprintf(paths[path_count], sizeof *paths, "%s/%s", directory, name);
    return paths[path_count++];
}

const char *write_file(const char *name, const void *bytes, size_t length)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "we");

    cr_assert_not_null(file);
    cr_assert_eq(fwrite(bytes, 1, length, file), length);
    cr_assert_eq(fclose(file), 0);
    return path;
}

typedef int timed_call(ratemap_policy *, const void *, size_t, double, int64_t, ratemap_decision *);

static ratemap_decision call_at(timed_call *call, ratemap_policy *policy, const char *key,
                                double cost, int64_t now_ns)
{
    ratemap_decision decision;
    int status = call(policy, key, strlen(key), cost, now_ns, &decision);

    /* Even a passing assertion costs a message to Criterion's runner. */
    if (status < 0 || status != decision.status || decision.allowed != (status == RATEMAP_OK))
        cr_assert_fail("returned %d with status %d: %s", status, decision.status,
                       ratemap_strerror(status));
    return decision;
}

ratemap_decision check_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns)
{
    return call_at(ratemap_check_at, policy, key, cost, now_ns);
}

ratemap_decision peek_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns)
{
    return call_at(ratemap_peek_at, policy, key, cost, now_ns);
}

ratemap_decision refund_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns)
{
    return call_at(ratemap_refund_at, policy, key, cost, now_ns);
}

ratemap_decision charge_at(ratemap_policy *policy, const char *key, double cost, int64_t now_ns)
{
    return call_at(ratemap_charge_at, policy, key, cost, now_ns);
}

double remaining_at(ratemap_policy *policy, int64_t now_ns)
{
    return peek_at(policy, "key", 0, now_ns).remaining;
}

int check_number(ratemap_policy *policy, uint64_t number, int64_t now_ns, ratemap_decision *out)
{
    return ratemap_check_at(policy, &number, sizeof number, 1, now_ns, out);
}

static int64_t to_ns(double seconds)
{
    double whole = floor(seconds);
    return seconds < 0 ? RATEMAP_NEVER : SECONDS(whole) + llround((seconds - whole) * 1e9);
}

static void expect_time(size_t row, const char *name, int64_t got_ns, double seconds)
{
    cr_expect_eq(got_ns, to_ns(seconds), "row %zu: %s is %" PRId64 " ns, not %.9f s", row, name,
                 got_ns, seconds);
}

void expect_rows(ratemap_policy *policy, const struct row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct row *row = &rows[i];
        ratemap_decision got = check_at(policy, "key", row->cost, to_ns(row->at));
        ratemap_reason denial =
            row->retry_after < 0 ? RATEMAP_REASON_TOO_COSTLY : RATEMAP_REASON_LIMIT;

        cr_expect_eq(got.allowed, row->retry_after == 0, "row %zu: allowed", i + 1);
        cr_expect_eq(got.reason, got.allowed ? RATEMAP_REASON_OK : denial, "row %zu", i + 1);
        cr_expect(fabs(got.remaining - row->remaining) < 1e-9, "row %zu: %.9f remain, not %.9f",
                  i + 1, got.remaining, row->remaining);
        expect_time(i + 1, "retry_after", got.retry_after_ns, row->retry_after);
        expect_time(i + 1, "reset_after", got.reset_after_ns, row->reset_after);
        expect_time(i + 1, "delay", got.delay_ns, row->delay);
    }
}
