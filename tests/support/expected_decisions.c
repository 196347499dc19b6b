#include "support/expected_decisions.h"

#include <inttypes.h>
#include <math.h>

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

void expect_decisions(ratemap_policy *policy, const struct expected_decision *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct expected_decision *row = &rows[i];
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
