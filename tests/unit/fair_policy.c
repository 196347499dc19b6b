/* A fair-share policy's settings, weights, listings, changes and snapshots. */
#include <stdio.h>

#include "handle/map.h"
#include "support/http_request.h"
#include "support/named_region.h"
#include "support/records.h"

SUITE(fair_policy);

#define FAIR        "algorithm = fair-share\n"
#define CONCURRENCY "algorithm = concurrency\nlimit = 2\n"

/* The policy's summary and any warning, or else the error. */
static const char *validated(const char *settings)
{
    static ratemap_error result;
    char text[512];
    ratemap_options options = {sizeof options, NULL, text, RATEMAP_OPEN_VALIDATE_ONLY};
    ratemap_policy_info info = {.size = sizeof info};

    snprintf(text, sizeof text, "[policy p]\n%s", settings);

    ratemap *map = ratemap_open_with(&options, &result);
    if (map && ratemap_policy_describe(ratemap_find(map, "p"), &info) == RATEMAP_OK)
        snprintf(result.message, sizeof result.message, "%.250s|%.250s", info.summary,
                 ratemap_warning_at(map, 0) ? ratemap_warning_at(map, 0) : "$");
    ratemap_close(map);
    return result.message;
}

Test(fair_policy, settings_are_summarized_warned_about_or_refused)
{
    static const char *const cases[][2] = {
        {FAIR "limit = 1000/s", "1000 per second for all keys together, up to 1000 at once; one "
                                "key alone leaves 250 free|$"},
        {FAIR "limit = 16\nreserve = 2\nmax_wait = 2s",
         "16 at once for all keys together, each held for at most 1 minute; one key alone leaves 2 "
         "free; up to 256 wait for at most 2 seconds|$"},
        {CONCURRENCY "max_wait = 50ms\nmax_waiters = 9",
         "up to 9 wait for at most 50 milliseconds|$"},
        {FAIR "limit = 2", "leaves 1 free|$"},
        {FAIR "limit = 1/s", ":3: warning: limit \"1/s\" leaves too small a reserve"},
        {FAIR "limit = 90/s\nreserve = 0", ":4: warning: reserve \"0\" leaves too small a reserve"},
        {FAIR "limit = 8\nkeys = 10k", ":4: warning: keys \"10k\" has no effect"},
        {FAIR "limit = 8/s\nwhen_full = deny", ":4: warning: when_full \"deny\" has no effect"},
        {CONCURRENCY "[route r]\nmatch = /\napply = p\nweight = 2",
         ":4: warning: the weight of route r has no effect"},
        {FAIR "limit = 8\nscope = cluster", ":4: fair-share cannot have scope = cluster"},
        {FAIR "limit = 8/s\nscope = cluster", ":4: fair-share cannot have scope = cluster"},
        {FAIR "limit = 8\nreserve = 8", "at most 7, which is below the limit"},
        {FAIR "limit = 8\nreserve = 1.5", "must be a whole number of permits"},
        {FAIR "limit = 8/s\nreserve = 5", "at most 4, which is half of the burst"},
        {FAIR "limit = 4097", "N can be at most 4096"},
        {FAIR "limit = 2.5", "must be a plain whole number"},
        {FAIR "limit = 8/month", "follows the calendar"},
        {FAIR "limit = 8\nburst = 9", "a fair share in flight does not use burst"},
        {FAIR "limit = 8/s\nhold = 1s", "a fair share of a rate does not use hold"},
        {FAIR "limit = 8/s\nmax_wait = 1s", "a fair share of a rate does not use max_wait"},
        {FAIR "limit = 8\nban = 1h", ":4: fair-share does not use ban"},
        {FAIR, "policy p has no limit"},
        {"limit = 8/s\nreserve = 1", "token-bucket does not use reserve"},
        {"limit = 8/s\nmax_wait = 1s", "token-bucket does not use max_wait"},
        {CONCURRENCY "max_wait = 6m", "is too long; the maximum is 5m"},
        {CONCURRENCY "max_waiters = 9", "max_waiters needs max_wait"},
        {CONCURRENCY "max_wait = 1s\nmax_waiters = 4097", "from 1 to 4096"},
        {CONCURRENCY "max_wait = 1s\nban = 1h", "remove ban or max_wait"},
        {FAIR "limit = 8\n[route r]\nmatch = /\napply = p\nweight = 0.5", "from 1 to 1000"},
        {FAIR "limit = 8\n[route r]\nmatch = /\napply = p\ncharge_on = 404",
         "counts requests in flight"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect(strstr(validated(cases[i][0]), cases[i][1]), "%s", validated(cases[i][0]));
}

static int admitted_to(ratemap *map, struct request_spec spec)
{
    ratemap_decision decision;
    int admitted = 0;

    while (check_request(map, spec, &decision) == RATEMAP_OK)
        admitted++;
    return admitted;
}

#define WEIGHTED_ROUTES                                                                            \
    "[policy other]\nlimit = 1000/d\n"                                                             \
    "[route paid]\nmatch = /paid\napply = p\nweight = 4\n"                                         \
    "[route both]\nmatch = /both\napply = other, p\nweight = 4\n"                                  \
    "[route free]\nmatch = /*\napply = p\n"

/* With four times the weight, a key's threshold is about half as high. */
Test(fair_policy, a_routes_weight_reaches_every_kind_of_check)
{
    static const char *const targets[] = {"/free", "/paid", "/both"};

    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        ratemap *map = open_text("[policy p]\n" FAIR "limit = 100/d\n" WEIGHTED_ROUTES);
        ratemap_decision decision;

        cr_expect_eq(admitted_to(map, REQUEST(.target = targets[i])), i == 0 ? 75 : 86, "%s",
                     targets[i]);
        match_request(map, REQUEST(.target = "/paid"));
        cr_expect_eq(ratemap_route_peek(last_match(), &decision, NULL),
                     i == 0 ? RATEMAP_OK : RATEMAP_DENIED);
    }
}

static const char *refusal_of(ratemap_policy *policy, const ratemap_record *record)
{
    static ratemap_error error;

    cr_expect_eq(ratemap_record_set(policy->map, record, &error), RATEMAP_ERR_ARGUMENT);
    return error.message;
}

Test(fair_policy, an_override_sets_a_weight_and_keeps_the_keys_use)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 100/d"),
                   *bucket = open_policy("limit = 1/s");

    cr_expect_eq(admitted_of(policy, "key", 100), 75);
    must_set(policy->map, RECORD(RATEMAP_RECORD_OVERRIDE, policy, "key", .weight = 4));
    cr_expect_eq(admitted_of(policy, "key", 100), 11);
    cr_expect_str_eq(key_info(policy, "key").override, "weight 4");
    must_set(policy->map, RECORD(RATEMAP_RECORD_OVERRIDE, policy, "new", .weight = 2));
    cr_expect_eq(admitted_of(policy, "new", 2), 2);
    cr_expect_float_eq(key_info(policy, "new").used, 2, 0.05);
    cr_expect_float_eq(key_info(policy, "other").decision.remaining, 12, 0.05);
    override(policy, "key", "unlimited");
    cr_expect_eq(admitted_of(policy, "key", 100), 100);

    cr_expect(
        strstr(refusal_of(policy, RECORD(RATEMAP_RECORD_OVERRIDE, policy, "a", .limit = "5/d")),
               "no limit of its own"));
    cr_expect(strstr(refusal_of(policy, RECORD(RATEMAP_RECORD_CREDIT, policy, "a", .amount = 1)),
                     "no credit"));
    cr_expect(
        strstr(refusal_of(policy, RECORD(RATEMAP_RECORD_OVERRIDE, policy, "a", .weight = 1001)),
               "from 1 to 1000"));
    cr_expect(
        strstr(refusal_of(policy, RECORD(RATEMAP_RECORD_OVERRIDE, policy, "a")), "needs a weight"));
    cr_expect(strstr(refusal_of(bucket, RECORD(RATEMAP_RECORD_OVERRIDE, bucket, "a", .weight = 2)),
                     "is not a fair share"));
}

static void note_usage(const ratemap_change *change, void *text)
{
    if (change->policy)
        snprintf(text, sizeof(struct text), "%s|%s", change->summary, change->usage);
}

static struct text changed_to(ratemap_policy *policy, const char *settings)
{
    struct text text, report = {""};
    ratemap_apply_options options = {sizeof options, .policy_text = text.text, .report = note_usage,
                                     .context = report.text};

    snprintf(text.text, sizeof text.text, "[policy p]\n%s", settings);
    cr_assert_eq(ratemap_apply_with(policy->map, &options, NULL), RATEMAP_OK);
    return report;
}

Test(fair_policy, records_of_another_algorithm_are_kept_but_never_raise_the_total)
{
    ratemap_policy *policy = open_policy("limit = 10/d");

    override(policy, "large", "1000/d");
    grant(policy, "large", 1000);
    cr_expect(strstr(changed_to(policy, FAIR "limit = 100/d").text,
                     "overrides of the limit and credits are kept, but have no effect"));
    cr_expect_eq(admitted_of(policy, "large", 200), 75);
    must_set(policy->map, RECORD(RATEMAP_RECORD_OVERRIDE, policy, "weighted", .weight = 4));
    cr_expect(
        strstr(changed_to(policy, "limit = 10/d").text, "weights are kept, but have no effect"));
    cr_expect_eq(admitted_of(policy, "weighted", 200), 10);
    cr_expect_eq(admitted_of(policy, "large", 200), 200);
}

Test(fair_policy, a_change_keeps_the_total_unless_the_form_changes)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 100/d");

    cr_expect_eq(admitted_of(policy, "key", 100), 75);
    cr_expect_str_eq(changed_to(policy, FAIR "limit = 100/d\nreserve = 10").text,
                     "reserve 25 -> 10|");
    changed_to(policy, FAIR "limit = 7/d\nburst = 90");
    changed_to(policy, FAIR "limit = 13/h\nburst = 80");
    cr_expect_float_eq(key_info(policy, "other").decision.remaining, 5, 0.05);
    cr_expect_float_eq(key_info(policy, "key").used, 75, 1);

    cr_expect(strstr(changed_to(policy, FAIR "limit = 8").text, "the total starts unused"));
    cr_expect_eq(admitted_of(policy, "key", 100), 6);
    cr_expect_str_eq(changed_to(policy, FAIR "limit = 8\nmax_wait = 1s").text,
                     "max_wait none -> 1s; max_waiters 0 -> 256|");
    cr_expect(strstr(changed_to(policy, CONCURRENCY).text, "can no longer be released"));
    cr_expect_eq(admitted_of(policy, "key", 100), 2);
    cr_expect_eq(stats_of(policy).evicted, 0);
    cr_expect_eq(ratemap_verify(policy->map, NULL, NULL, NULL), RATEMAP_OK);
}

Test(fair_policy, a_snapshot_has_a_rates_total_and_keys_and_the_weights)
{
    struct text settings;

    snprintf(settings.text, sizeof settings.text,
             "snapshot = %s\n[policy p]\n" FAIR "limit = 100/d\n[policy q]\n" FAIR "limit = 8",
             scratch_path("saved"));
    settings = region_text(scratch_path("region"), settings.text);

    ratemap *map = open_text("%s", settings.text);
    admitted_of(ratemap_find(map, "p"), "key", 60);
    admitted_of(ratemap_find(map, "q"), "key", 5);
    must_set(map, RECORD(RATEMAP_RECORD_OVERRIDE, ratemap_find(map, "q"), "key", .weight = 3));
    cr_assert_eq(ratemap_save(map, NULL, NULL), RATEMAP_OK);
    cr_assert_eq(destroy(scratch_path("region")), RATEMAP_OK);

    map = open_text("%s", settings.text);
    cr_expect_eq(admitted_of(ratemap_find(map, "p"), "key", 60), 15);
    cr_expect_eq(admitted_of(ratemap_find(map, "q"), "key", 60), 6);
    cr_expect_str_eq(key_info(ratemap_find(map, "q"), "key").override, "weight 3");
}

Test(fair_policy, a_request_that_another_limit_denies_takes_nothing)
{
    ratemap *map = open_text("[policy rate]\n" FAIR "limit = 100/d\n[policy pool]\n" FAIR
                             "limit = 8\n[policy few]\nlimit = 2/d");
    ratemap_request requests[3];
    int admitted = 0;

    for (size_t i = 0; i < 3; i++)
        requests[i] = request_for(ratemap_policy_at(map, i), "key", 1);
    for (int i = 0; i < 5; i++)
        admitted += ratemap_check_all(requests, 3, NULL, NULL) == RATEMAP_OK;
    cr_expect_eq(admitted, 2);
    cr_expect_float_eq(key_info(requests[0].policy, "other").decision.remaining, 98, 0.05);
    cr_expect_eq(stats_of(requests[1].policy).in_use, 2);
}

/* "NAME=USE ", with each use in whole percent of the policy's. */
static struct text heaviest(ratemap_policy *policy)
{
    ratemap_heaviest_key keys[4];
    struct text text = {""};
    int count = ratemap_heaviest_keys(policy, keys, COUNT_OF(keys));

    for (int i = 0, used = 0; i < count; i++)
        used += snprintf(text.text + used, sizeof text.text - (size_t)used, "%.*s=%.0f ",
                         (int)min_u64(keys[i].key_len, 7), keys[i].key,
                         100 * keys[i].in_use / stats_of(policy).in_use);
    return text;
}

Test(fair_policy, the_heaviest_keys_are_listed_without_credentials)
{
    static const char *const limits[] = {"100", "100/d"};

    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        ratemap_policy *policy = open_policy(FAIR "limit = %s", limits[i]);

        must_set(policy->map, RECORD(RATEMAP_RECORD_OVERRIDE, policy, "paid", .weight = 2));
        admitted_of(policy, "small", 5);
        admitted_of(policy, "noisy", 20);
        admitted_of(policy, "Bearer secret", 9);
        admitted_of(policy, "paid", 15);
        admitted_of(policy, "tiny", 1);
        cr_expect_str_eq(heaviest(policy).text, "noisy=40 paid=30 digest:=18 small=10 ");
        cr_expect_eq(stats_of(policy).live_keys, 5);

        apply_policy(policy, FAIR "limit = %s\nrecord_keys = false", limits[i]);
        cr_expect_str_eq(heaviest(policy).text, "");
        cr_expect_null(
            memmem(policy->view->fair.area, offsetof(struct fair_share_area, permits), "noisy", 5));
    }
    cr_expect_eq(ratemap_heaviest_keys(open_policy("limit = 1/s"), &(ratemap_heaviest_key){0}, 1),
                 0);
    cr_expect_eq(ratemap_heaviest_keys(NULL, &(ratemap_heaviest_key){0}, 1), RATEMAP_ERR_ARGUMENT);
}

Test(fair_policy, in_use_is_the_recent_rate_and_a_heavy_key_keeps_its_name_among_many)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 60000/m\nburst = 5000\nkeys = 20k");

    for (int64_t i = 0; i < 10000; i++) {
        check_at(policy, "noisy", 1, i * 4 * (int64_t)NS_PER_MS);
        check_number(policy, (uint64_t)i, i * 4 * (int64_t)NS_PER_MS, NULL);
    }
    cr_expect_float_eq(stats_of(policy).in_use, 30000, 1500);
    cr_expect(strncmp(heaviest(policy).text, "noisy=5", 7) == 0 ||
                  strncmp(heaviest(policy).text, "noisy=49", 8) == 0,
              "%s", heaviest(policy).text);
}

Test(fair_policy, a_denial_is_logged_as_overloaded)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 2");

    admitted_of(policy, "key", 3);
    cr_expect_str_eq(listed_denials(policy->map, NULL), "p key overloaded 2");
}
