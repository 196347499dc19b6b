/* Warnings about a policy file that loads, but probably does not do what its author meant. */
#include <stdio.h>
#include <string.h>

#include "support/criterion_helpers.h"

SUITE(policy_warnings);

#define LIMIT   "limit = 1/s\n"
#define PROXIES LIMIT "[http]\ntrusted_proxies = "
#define REDIS   LIMIT "scope = cluster\n[redis]\nurl = redis://host\n"

static ratemap *validate(const char *rest)
{
    char text[4096];
    ratemap_options options = {sizeof options, NULL, text, RATEMAP_OPEN_VALIDATE_ONLY};
    ratemap_error error;

    snprintf(text, sizeof text, "[policy p]\n%s", rest);

    ratemap *map = ratemap_open_with(&options, &error);
    cr_assert_not_null(map, "%s", error.message);
    return map;
}

Test(policy_warnings, a_likely_mistake_gives_one_warning_with_its_line)
{
    static const char *const cases[][2] = {
        {"limit = 500/1M", ":2: warning: limit \"500/1M\" is in minutes, not months; write m for "
                           "minutes, or N/month"},
        {"limit = 500 per M", "is in minutes"},
        {"algorithm = concurrency\nlimit = 1\nhold = 1M", ":4: warning: hold \"1M\" is in minutes"},
        {"limit = 500/day ; 20/hour",
         ":2: warning: \"20/hour\" is a comment, so it limits nothing; write one limit per policy"},
        {"limit = '500/day'\t#20 per 2 hours, 1r/s\r\n", "\"20 per 2 hours, 1r/s\" is a comment"},
        {"limit = 5/s ; and 9000/month ; the free plan", "\"and 9000/month\" is a comment"},
        {"limit = 5/s ; burst=20", ":2: warning: burst is in a comment, so it is not set"},
        {"limit = 10.000/day", "limit \"10.000/day\" has a decimal point, so the number is 10;"},
        {LIMIT "burst = 1.500",
         ":3: warning: burst \"1.500\" has a decimal point, so the number is 1.5;"},
        {LIMIT "keys = 100.000", "so the number is 100;"},
        {"algorithm = concurrency\nlimit = 1.000", "so the number is 1;"},
        {PROXIES "::1, 0.0.0.0/0",
         ":4: warning: trusted_proxies \"0.0.0.0/0\" covers much or all of the Internet"},
        {PROXIES "::ffff:0:0/96", "covers much or all"},
        {PROXIES "2000::/3", "covers much or all"},
        {LIMIT "[route r]\nmatch = /\napply = p\nexempt = ::/0",
         ":6: warning: exempt \"::/0\" covers much"},
        {PROXIES "172.16.0.0/8", "\"172.16.0.0/8\" covers all of 172.0.0.0/8;"},
        {PROXIES "10.0.0.0", "\"10.0.0.0\" is a single address; add a prefix length"},
        {PROXIES "2001:db8::", "is a single address"},
        {PROXIES "10.0.0.0/8 ; 192.168.0.0/16",
         "\"192.168.0.0/16\" is a comment, so it is not in trusted_proxies"},
        {LIMIT "[http]\nipv6_prefix = 24", ":4: warning: ipv6_prefix \"24\" gives one key"},
        {LIMIT "[redis]\nurl = redis://host", ":3: warning: no policy uses [redis]"},
        {LIMIT "ban = 1h, 10m", ":3: warning: ban \"10m\" is shorter than the step before it"},
        {"limit = 5/week\n[ratemap]\nregion = api", ":1: warning: policy p counts over a week"},
        {LIMIT "[ratemap]\nregion = private\nsnapshot = /saved", "never loaded into a private"},
        {LIMIT "[ratemap]\nregion = private\nreconfigure = apply",
         ":5: warning: reconfigure \"apply\" has no effect on a private region"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ratemap *map = validate(cases[i][0]);
        const char *warning = ratemap_warning_at(map, 0);

        cr_expect(warning && strstr(warning, "<text>:") == warning && strstr(warning, cases[i][1]),
                  "got: %s\nnot: %s", warning, cases[i][1]);
        cr_expect_null(ratemap_warning_at(map, 1), "%s", cases[i][0]);
        ratemap_close(map);
    }
}

Test(policy_warnings, ordinary_values_and_comments_give_none)
{
    static const char *const cases[] = {
        "limit = 500/1m ; was 20/hour",
        "limit = 500/MIN ; 20/hour was too strict",
        "limit = 5/6d\n[ratemap]\nregion = api",
        "limit = 5/month\n[ratemap]\nregion = api\nsnapshot = /var/lib/ratemap/api.snapshot",
        "limit = 5/s # 24/7",
        "limit = 5/s # 12/31/2025",
        "limit = 5/s ; 5 per user",
        "limit = 5/s ; limit = 9/s\n; 20/hour\n; burst = 2",
        "limit = 5/s ; burst = 5 by default",
        "limit = 5/s ;\nburst = 2.125 ; it's \"fine\"\nkeys = 1.500M",
        "limit = 0.100/s\nburst = 1000.000",
        PROXIES "10.0.0.0/8, fc00::/7, 192.0.2.0, 127.0.0.1, ::1, unix ; 10.0.0.5",
        PROXIES "10.0.0.0/8 ; 192.0.2.7 is gone",
        REDIS "password = abc # the \"old\" one",
        REDIS "password = \"a #b\" #c",
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ratemap *map = validate(cases[i]);
        cr_expect_null(ratemap_warning_at(map, 0), "%s", ratemap_warning_at(map, 0));
        ratemap_close(map);
    }
    cr_expect_null(ratemap_warning_at(NULL, 0));
}

Test(policy_warnings, a_password_that_a_comment_cuts_is_not_quoted)
{
    ratemap *map = validate(REDIS "password = demo #1");

    cr_expect_str_eq(ratemap_warning_at(map, 0),
                     "<text>:6: warning: password ends where a space and # start a comment; put "
                     "the whole value in quotes");
    ratemap_close(map);
}

Test(policy_warnings, after_50_a_last_one_says_that_there_are_more)
{
    char text[2048] = PROXIES;

    for (int i = 1; i <= 80; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "10.%d.0.0 ", i);

    ratemap *map = validate(text);
    cr_expect(strstr(ratemap_warning_at(map, 49), "\"10.50.0.0\""));
    cr_expect(strstr(ratemap_warning_at(map, 50), "there are more warnings"));
    cr_expect_null(ratemap_warning_at(map, 51));
    ratemap_close(map);
}
