/* A random sequence of permit calls, compared with a model that remembers every permit. */
#include "support/criterion_helpers.h"

SUITE(concurrency_limit_model);

#define CONCURRENCY "algorithm = concurrency\n"

/* Time advances before each call, so no two permits have the same expiry. */
struct model_permit {
    ratemap_permit permit;
    int64_t expiry_ns;
    int amount;
};

#define HOLD_NS SECONDS(10)

static int held_at(const struct model_permit *permits, int count, int64_t then)
{
    int held = 0;
    for (int i = 0; i < count; i++)
        held += permits[i].expiry_ns > then ? permits[i].amount : 0;
    return held;
}

static int64_t wait_until_held(const struct model_permit *permits, int count, int64_t now, int max)
{
    int64_t wait = held_at(permits, count, now) <= max ? 0 : INT64_MAX;

    for (int i = 0; i < count; i++) {
        int64_t then = permits[i].expiry_ns;
        if (then > now && then - now < wait && held_at(permits, count, then) <= max)
            wait = then - now;
    }
    return wait;
}

static void refund_newest(struct model_permit *permits, int count, int64_t now, int amount)
{
    for (; amount > 0 && held_at(permits, count, now) > 0; amount--) {
        struct model_permit *newest = NULL;
        for (struct model_permit *one = permits; one < permits + count; one++) {
            if (one->amount > 0 && (!newest || one->expiry_ns > newest->expiry_ns))
                newest = one;
        }
        if (newest)
            newest->amount--;
    }
}

Test(concurrency_limit_model, every_decision_matches_while_the_limit_changes)
{
    static struct model_permit permits[1500];
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 12\nhold = 10s\nkeys = 1");
    uint64_t seed = 0;
    int64_t now = 0;
    int count = 0, limit = 12, wrong = 0, denials = 0;

    while (count < (int)COUNT_OF(permits) && wrong == 0) {
        uint64_t action = random_below(&seed, 20);
        int cost = 1 + (int)random_below(&seed, 1 + random_below(&seed, 5));
        struct model_permit *recent =
            &permits[subtract_or_zero((uint64_t)count, 1 + random_below(&seed, 9))];

        now += (int64_t)(1 + random_below(&seed, 700)) * (int64_t)NS_PER_MS;
        ratemap_decision got = peek_at(policy, "key", cost, now);
        int held = held_at(permits, count, now);
        bool is_held = recent->amount > 0 && recent->expiry_ns > now;

        wrong += got.remaining - got.debt != limit - held ||
                 got.retry_after_ns != wait_until_held(permits, count, now, limit - cost) ||
                 got.reset_after_ns != wait_until_held(permits, count, now, 0);
        denials += !got.allowed;
        if (action == 0) {
            limit = 5 + (int)random_below(&seed, 12);
            apply_policy(policy, CONCURRENCY "limit = %d\nhold = 10s\nkeys = 1", limit);
        } else if (action == 1) {
            refund_at(policy, "key", cost, now);
            refund_newest(permits, count, now, cost);
        } else if (action < 4) {
            wrong += (ratemap_renew(policy, recent->permit) == RATEMAP_OK) != is_held;
            recent->expiry_ns = is_held ? now + HOLD_NS : recent->expiry_ns;
        } else if (action < 9) {
            wrong += (ratemap_release(policy, recent->permit) == RATEMAP_OK) != is_held;
            recent->amount = 0;
        } else if (action == 9 && held < limit) {
            permits[count++] = (struct model_permit){charge_at(policy, "key", cost, now).permit,
                                                     now + HOLD_NS, cost};
        } else if ((got = check_at(policy, "key", cost, now)).allowed) {
            permits[count++] = (struct model_permit){got.permit, now + HOLD_NS, cost};
            wrong += got.remaining != limit - held - cost || got.reset_after_ns != HOLD_NS;
        }
    }
    cr_expect_eq(wrong, 0, "after %d permits", count);
    cr_expect_gt(denials, 500);
}
