#include "support/criterion_helpers.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "handle/map.h"

/* Criterion gives each test a process of its own, and so its own copy of these. */
static ratemap *maps[512];
static size_t map_count;

void clean_up(void)
{
    while (map_count > 0)
        ratemap_close(maps[--map_count]);
    scratch_remove();
}

void skip_test(const char *why)
{
    clean_up(); /* a skipped test gets no fini */
    cr_skip_test("%s", why);
}

static ratemap *close_later(ratemap *map, const ratemap_error *error)
{
    cr_assert_not_null(map, "%s", error->message);
    cr_assert_lt(map_count, COUNT_OF(maps));
    maps[map_count++] = map;
    return map;
}

ratemap *open_url(const char *url)
{
    ratemap_error error;

    return close_later(ratemap_open(url, &error), &error);
}

ratemap_policy *define(ratemap *map, const char *definition)
{
    ratemap_error error;
    ratemap_policy *policy = ratemap_define(map, definition, &error);

    cr_assert_not_null(policy, "%s", error.message);
    return policy;
}

ratemap *open_text(const char *format, ...)
{
    ratemap_error error;
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    cr_assert_geq(length, 0);

    ratemap *map = ratemap_open_text(text, &error);
    free(text);
    return close_later(map, &error);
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
    return key_fingerprint(policy->map->region.secret, key, strlen(key));
}

ratemap_stats stats_of(ratemap_policy *policy)
{
    ratemap_stats stats = {.size = sizeof stats};

    cr_assert_eq(ratemap_policy_stats(policy, &stats), RATEMAP_OK);
    return stats;
}

typedef int timed_call(ratemap_policy *, const void *, size_t, double, int64_t, ratemap_decision *);

static ratemap_decision call_at(timed_call *call, ratemap_policy *policy, const char *key,
                                double cost, int64_t now_ns)
{
    ratemap_decision decision;
    int status = call(policy, key, strlen(key), cost, now_ns, &decision);

    /* Assert only on failure: even a passing assertion sends a message to Criterion's runner. */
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

int admitted_of(ratemap_policy *policy, const char *key, int count)
{
    int admitted = 0;

    for (int i = 0; i < count; i++)
        admitted += ratemap_check(policy, key, strlen(key), 1, NULL) == RATEMAP_OK;
    return admitted;
}

ratemap_request request_for(ratemap_policy *policy, const char *key, double cost)
{
    return (ratemap_request){.policy = policy, .key = key, .key_len = strlen(key), .cost = cost};
}
