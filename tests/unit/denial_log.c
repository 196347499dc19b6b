/* The denial log, and how credentials are shown. */
#include <stdio.h>

#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/http_request.h"
#include "support/records.h"

SUITE(denial_log);

#define START DAYS(20000)
#define NONE  "algorithm = fixed-window\nlimit = 1/d\n"

/* The first check of a key is admitted. */
static void deny(ratemap_policy *policy, const char *key, int count, int64_t now_ns)
{
    while (count > 0)
        count -= !check_at(policy, key, 1, now_ns).allowed;
}

static void keep_last(const ratemap_denial *denial, void *last)
{
    *(ratemap_denial *)last = *denial;
}

Test(denial_log, repeats_are_merged_into_a_first_time_a_last_time_and_a_count)
{
    ratemap_policy *policy = open_policy(NONE);
    ratemap_denial last;

    deny(policy, "key", 2, START + 5);
    deny(policy, "key", 1, START + SECONDS(299));
    cr_assert_eq(ratemap_denial_list(policy->map, NULL, keep_last, &last), 1);
    cr_expect_eq(last.first_ns, START + 5);
    cr_expect_eq(last.last_ns, START + SECONDS(299));
    cr_expect_eq(last.count, 3);
}

Test(denial_log, a_pause_or_another_reason_starts_a_new_entry)
{
    ratemap_policy *policy = open_policy(NONE);

    deny(policy, "key", 2, START);
    deny(policy, "key", 1, START + SECONDS(300));
    check_at(policy, "key", 2, START + SECONDS(301));
    ban(policy->map, policy, "key");
    deny(policy, "key", 1, START + SECONDS(302));
    cr_expect_str_eq(listed_denials(policy->map, NULL),
                     "p key limit 2\np key limit 1\np key too-costly 1\np key banned 1");
}

Test(denial_log, a_query_selects_by_policy_key_and_time)
{
    ratemap *map = open_text("[policy p]\n" NONE "[policy q]\n" NONE);
    ratemap_policy *p = ratemap_find(map, "p"), *q = ratemap_find(map, "q");

    deny(p, "a", 1, START);
    deny(q, "a", 2, START + SECONDS(1));
    deny(q, "b", 3, START + SECONDS(2));
    cr_expect_str_eq(listed_denials(map, QUERY(.policy = q)), "q a limit 2\nq b limit 3");
    cr_expect_str_eq(listed_denials(map, QUERY(.key = text_of("a"))), "p a limit 1\nq a limit 2");
    cr_expect_str_eq(listed_denials(map, QUERY(.since_ns = START + SECONDS(2))), "q b limit 3");
}

Test(denial_log, an_empty_key_in_a_query_is_an_error_and_does_not_select_every_key)
{
    ratemap_policy *policy = open_policy(NONE);
    ratemap *map = policy->map;

    deny(policy, "key", 1, START);
    cr_assert_eq(ratemap_denial_list(map, QUERY(.key = {NULL, 0}), NULL, NULL), 1);
    cr_expect_eq(ratemap_denial_list(map, QUERY(.key = {"", 0}), NULL, NULL), RATEMAP_ERR_KEY);
    cr_expect_eq(ratemap_record_list(map, QUERY(.key = {"", 0}), NULL, NULL), RATEMAP_ERR_KEY);
    cr_expect_eq(ratemap_record_list(map, QUERY(.key = {NULL, 3}), NULL, NULL), RATEMAP_ERR_KEY);
}

Test(denial_log, every_way_to_check_is_logged_but_a_peek_is_not)
{
    ratemap_policy *policy = open_policy("limit = 1/d\n[policy q]\nlimit = 9/d");
    ratemap_request both[] = {request_for(ratemap_find(policy->map, "q"), "key", 1),
                              request_for(policy, "key", 1)};
    ratemap_decision each[2];

    cr_assert_eq(ratemap_check(policy, "key", 3, 1, NULL), RATEMAP_OK);
    ratemap_peek(policy, "key", 3, 1, each);
    ratemap_check(policy, "key", 3, 1, NULL);
    ratemap_check(policy, "key", 3, 1, each);
    ratemap_check_all(both, 2, NULL, NULL);
    ratemap_check_batch(both, 2, each);
    cr_expect_str_eq(listed_denials(policy->map, NULL), "p key limit 4");
}

Test(denial_log, one_abuser_does_not_push_out_other_keys)
{
    ratemap_policy *policy = open_policy(NONE "[ratemap]\ndenial_log = 8");

    deny(policy, "quiet", 1, START);
    for (int i = 1; i < 200; i++)
        deny(policy, "abuser", 500, START + SECONDS(400) * i);
    cr_expect_str_eq(listed_denials(policy->map, QUERY(.key = text_of("quiet"))),
                     "p quiet limit 1");
}

Test(denial_log, a_single_denial_is_logged_during_another_keys_flood)
{
    ratemap_policy *policy = open_policy(NONE);
    ratemap_denial flood;

    deny(policy, "abuser", 100000, START);
    deny(policy, "quiet", 1, START);
    cr_expect_str_eq(listed_denials(policy->map, QUERY(.key = text_of("quiet"))),
                     "p quiet limit 1");
    cr_assert_eq(
        ratemap_denial_list(policy->map, QUERY(.key = text_of("abuser")), keep_last, &flood), 1);
    cr_expect(flood.count > 90000 && flood.count < 110000, "%d", (int)flood.count);
}

Test(denial_log, a_banned_address_and_a_dry_run_are_logged)
{
    ratemap_policy *policy = open_policy(NONE "dry_run = true");

    ban(policy->map, NULL, "192.0.2.0/24");
    check_request(policy->map, REQUEST(.peer = "192.0.2.7"), NULL);
    admitted_of(policy, "key", 2);
    cr_expect_str_eq(listed_denials(policy->map, QUERY(.key = text_of("192.0.2.7"))),
                     "- 192.0.2.7 banned 1");
    cr_expect_str_eq(listed_denials(policy->map, QUERY(.policy = policy)), "p key dry-run 1");
}

Test(denial_log, nothing_is_logged_if_the_log_or_the_recording_of_keys_is_off)
{
    ratemap_policy *off = open_policy(NONE "[ratemap]\ndenial_log = off");
    ratemap_policy *policy = open_policy(NONE);

    deny(off, "key", 1, START);
    cr_expect_str_empty(listed_denials(off->map, NULL));
    deny(policy, "before", 1, START);
    apply_policy(policy, NONE "record_keys = false");
    deny(policy, "after", 1, START);
    cr_expect_str_empty(listed_denials(policy->map, NULL));
}

static bool region_contains(const ratemap *map, const char *text)
{
    off_t size = lseek(map->region.fd, 0, SEEK_END);
    char *bytes = mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, map->region.fd, 0);
    bool is_found = memmem(bytes, (size_t)size, text, strlen(text));

    munmap(bytes, (size_t)size);
    return is_found;
}

Test(denial_log, a_credential_is_never_stored_but_is_found_by_its_value_or_its_digest)
{
    ratemap_policy *policy = open_policy(NONE "ban = 1h\nkeys = 64\n[route r]\nmatch = /\n"
                                              "apply = p by header:Authorization");
    char expected[64];

    for (int i = 0; i < 3; i++)
        check_request(policy->map, REQUEST(.headers = {"authorization:s3cret-token"}), NULL);

    ratemap_key_info info = key_info(policy, "s3cret-token");
    snprintf(expected, sizeof expected, "p %s banned 2", info.shown_as);
    cr_expect(strstr(info.shown_as, "digest:"));
    cr_expect_str_eq(listed_denials(policy->map, QUERY(.key = text_of("s3cret-token"))), expected);
    cr_expect_str_eq(listed_denials(policy->map, QUERY(.key = text_of(info.shown_as))), expected);
    cr_expect(ratemap_is_digest(text_of(info.shown_as)));
    cr_expect_not(ratemap_is_digest(text_of("digest:s3cret-token-1")));
    cr_expect(region_contains(policy->map, "authorization"));
    cr_expect_not(region_contains(policy->map, "s3cret"));
    cr_expect_eq(must_clear(policy->map, RECORD(RATEMAP_RECORD_BAN, NULL, info.shown_as)), 1);
}
