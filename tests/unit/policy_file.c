/* Parsing the policy file: accepted spellings, size limits and error messages. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

#include "config/config.h"
#include "support/criterion_helpers.h"

SUITE(policy_file);

#define MEBIBYTE ((size_t)1024 * 1024)

static ratemap *validate_text(const char *text, ratemap_error *error)
{
    ratemap_options options = {sizeof options, NULL, text, RATEMAP_OPEN_VALIDATE_ONLY};
    return ratemap_open_with(&options, error);
}

static ratemap_policy_info describe_first(ratemap *map, const ratemap_error *error)
{
    ratemap_policy_info info = {.size = sizeof info};

    cr_assert_not_null(map, "%s", error->message);
    cr_assert_eq(ratemap_policy_describe(ratemap_policy_at(map, 0), &info), RATEMAP_OK);
    ratemap_close(map);
    return info;
}

static ratemap_policy_info describe(const char *settings)
{
    char text[256];
    ratemap_error error;

    snprintf(text, sizeof text, "[policy p]\n%s", settings);
    return describe_first(validate_text(text, &error), &error);
}

static void expect_refused(const char *text, const char *message)
{
    ratemap_error error;

    cr_expect_null(validate_text(text, &error), "accepted: %.200s", text);
    cr_expect_eq(error.code, RATEMAP_ERR_CONFIG);
    cr_expect(strstr(error.message, message), "got: %s\nnot: %s", error.message, message);
}

Test(policy_file, a_limit_may_be_spelled_in_many_ways)
{
    static const char *const spellings[][2] = {
        {"10/15m", "10 per 15 minutes,"},
        {"10 per 15 minutes", "10 per 15 minutes,"},
        {"10 PER 900 Secs", "10 per 15 minutes,"},
        {"10 / 0.25 H", "10 per 15 minutes,"},
        {"\"10/15min\"", "10 per 15 minutes,"},
        {"100r/m", "100 per minute,"},
        {"100 requests per minute", "100 per minute,"},
        {"200/day", "200 per day,"},
        {"0.5/s", "0.5 per second,"},
        {".000001/second", "0.000001 per second,"},
        {"1/2.5s", "1 per 2500 milliseconds,"},
        {"7/1.5ms", "7 per 1.5 milliseconds,"},
        {"1/1 millisecond", "1 per millisecond,"},
        {"3/366 days", "3 per 366 days,"},
        {"10000000000/s", "10000000000 per second,"},
        {"0/s", "denies everything"},
    };

    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        char setting[64];
        snprintf(setting, sizeof setting, "limit = %s", spellings[i][0]);
        ratemap_policy_info info = describe(setting);
        cr_expect_eq(strstr(info.summary, spellings[i][1]), info.summary, "%s", info.summary);
    }
}

Test(policy_file, keys_have_defaults_and_suffixes)
{
    cr_expect_eq(describe("limit = 1/s").keys, 100000);
    cr_expect_eq(describe("limit = 1/s\nalgorithm = sliding-log").keys, 10000);
    cr_expect_eq(describe("limit = 1/s\nkeys = 250K").keys, 250000);
    cr_expect_eq(describe("limit = 1/s\nkeys = 1.5M").keys, 1500000);
}

Test(policy_file, a_key_takes_at_most_34_bytes_and_a_log_entry_16)
{
    cr_expect_leq(describe("limit = 1/s\nkeys = 10001").bytes, UINT64_C(34) * 10001);
    cr_expect_leq(describe("limit = 1/s\nkeys = 1048577").bytes, UINT64_C(34) * 1048577);
    cr_expect_leq(describe("limit = 10/s\nalgorithm = sliding-log\nkeys = 1M").bytes,
                  (34 + 16 * 10) * MILLION);
}

Test(policy_file, only_large_limits_count_in_coarser_units)
{
    cr_expect_eq(describe("limit = 1000000/s\nburst = 1000000000000").cost_unit, 0.001);
    cr_expect_eq(describe("limit = 10000000000/s").cost_unit, 1);
    cr_expect_eq(describe("limit = 4000/d\nalgorithm = sliding-counter").cost_unit, 0.001);
    cr_expect_eq(describe("limit = 16000000/d\nalgorithm = sliding-counter").cost_unit, 1);
    cr_expect_eq(
        describe("limit = 4000/d\nalgorithm = fixed-window\nalign = first-request").cost_unit,
        0.001);
}

Test(policy_file, a_file_reads_the_same_however_it_was_saved)
{
    static const struct {
        const char *bytes;
        size_t length;
    } files[] = {
#define BYTES(literal) {literal, sizeof(literal) - 1}
        BYTES("[policy p]\nlimit = 7/m\n"),
        BYTES("\xef\xbb\xbf[policy p]\r\nlimit = 7/m\r\n"),
        BYTES("[policy p]\rlimit = 7/m"),
        BYTES("\n\n  # note\n\t[ POLICY\tp ] ; note\n\n    Limit\t=7/M\t# note; more\n;"),
        BYTES("[policy\xc2\xa0p]\nlimit\xc2\xa0=\xc2\xa0'7/m'\xc2\xa0; caf\xe9\n"),
        BYTES("\xff\xfe[\0p\0o\0l\0i\0c\0y\0 \0p\0]\0\n\0l\0i\0m\0i\0t\0=\0\x37\0/\0m\0"),
        BYTES("\xfe\xff\0[\0p\0o\0l\0i\0c\0y\0 \0p\0]\0\n\0l\0i\0m\0i\0t\0=\0\x37\0/\0m"),
    };

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        ratemap_options options = {sizeof options, write_file("p", files[i].bytes, files[i].length),
                                   NULL, RATEMAP_OPEN_VALIDATE_ONLY};
        ratemap_error error;
        ratemap_policy_info info = describe_first(ratemap_open_with(&options, &error), &error);
        cr_expect_str_eq(info.summary, "7 per minute, up to 7 at once", "file %zu", i);
    }
}

Test(policy_file, only_a_closed_quote_keeps_a_comment_from_starting)
{
    static const char *const cases[][2] = {
        {"\"demo #1\"", "demo #1"},    {"'a ;b' ; it's 'old'", "a ;b"},
        {"\"a\" # not \"b\"", "a"},    {"\"a\"b #c\"\t#d", "a\"b #c"},
        {"'a\" #b'", "a\" #b"},        {"\"#a\"", "#a"},
        {"\"open #1", "\"open"},       {"\"a ;b'", "\"a"},
        {"it's # the users'", "it's"}, {"a=\"b ;c\"", "a=\"b"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[256];
        struct config config;
        ratemap_error error;

        snprintf(text, sizeof text,
                 "[policy p]\nlimit = 1/s\n[redis]\nurl = redis://host\npassword =%s%s",
                 i % 2 ? " " : "", cases[i][0]);
        cr_assert(config_read_text(&config, text, REGION_OPTIONAL, &error), "%s", error.message);
        cr_expect_str_eq(config.redis.password.text, cases[i][1]);
        config_free(&config);
    }
}

Test(policy_file, an_error_gives_the_line_the_cause_and_the_remedy)
{
    static const char *const cases[][2] = {
        {"limit = 10/15", ":2: limit \"10/15\" has no unit; write 10/15s, 10/15m or 10/15h"},
        {"limit = 10", ":2: limit \"10\" is not N/PERIOD; write"},
        {"limit = 1,000/s", ":2: limit \"1,000/s\" is not N/PERIOD"},
        {"limit = -1/s", ":2: limit \"-1/s\" must start with a number"},
        {"limit = 1/eon", ":2: limit \"1/eon\" has the unknown unit \"eon\"; write ms, s,"},
        {"limit = 1/s;note", "unknown unit \"s;note\""},
        {"limit = 500/day;20/hour", "has more than one limit; write one limit per policy"},
        {"limit = \"500/day ; 20/hour\"", "has more than one limit"},
        {"limit = 9/month, 5/day 1/s", "has more than one limit"},
        {"limit = 200 per day and 50 per hour", "has more than one limit"},
        {"limit = 500-H", "is not N/PERIOD; write 500/h for that many per hour"},
        {"limit = 5-M", "write 5/m for that many per minute"},
        {"limit = 0.5 seconds", "write 0.5/s for"},
        {"limit = 1/0s", "period out of range; use 1ms to 366d"},
        {"limit = 1/0.9ms", "period out of range"},
        {"limit = 1/367d", "period out of range"},
        {"limit = 1/18446744073709551617s", "period out of range"},
        {"limit = 1/1.0000001ms", "finer than a nanosecond"},
        {"limit = 0.0000001/s", "more than 6 decimal places"},
        {"limit = 1/3 months", "is in months, whose lengths vary; write days"},
        {"limit = 1/month\nalgorithm = token-bucket", ":2: limit \"1/month\" follows the calendar"},
        {"limit = 1/month\nalgorithm = sliding-log", "change the algorithm, or write 30d"},
        {"limit = 1/year\nalign = first-request", "needs a fixed-window with align = clock"},
        {"limit = 1/month\ntimezone = Mars/Olympus", ":3: timezone \"Mars/Olympus\" is not in"},
        {"limit = 1/month\ntimezone = ../../etc/hosts", "is not an IANA name"},
        {"limit = 1/h\ntimezone = Europe/Berlin", ":3: only a fixed-window of a day, week"},
        {"limit = 1/s\nban = 1h, forever", ":3: ban \"forever\""},
        {"limit = 1/s\nban = 1s,2s,3s,4s,5s,6s,7s,8s,9s", "too many steps; the maximum is 8"},
        {"limit = 1/s\nban_scope = client", ":3: ban_scope needs a ban"},
        {"limit = 1/s\n[ratemap]\nsnapshot = saved", ":4: snapshot \"saved\" must be a file's"},
        {"limit = 10000000001/s", "too fast; the maximum is 10000000000/s"},
        {"limit = 1000000000001/d", "N can be at most 1000000000000"},
        {"limit = 18446744073709551617/d", "N can be at most 1000000000000"},
        {"limit = 16001/s\nalgorithm = sliding-log", ":2: limit \"16001/s\" is too large"},
        {"limit = 16000001/s\nalgorithm = sliding-counter", "N can be at most 16000000"},
        {"limit = 1.5/s\nalgorithm = fixed-window", "must have an integer N"},
        {"limit =", ":2: limit has no value"},
        {"limit: 1/s", ":2: \"limit: 1/s\" has no =; write KEY = VALUE"},
        {"burst = 5", ":1: policy p has no limit; add"},
        {"limit = 1/s\nLIMIT = 2/s", ":3: limit is already set on line 2"},
        {"limit = 1/s\r\n\r\nbrust = 2",
         ":4: unknown key \"brust\"; this section takes algorithm,"},
        {"limit = 1/s\nburst = 0", ":3: burst \"0\" must be above 0"},
        {"limit = 1/s\nburst = 1e3", "is not a plain number"},
        {"limit = 1/s\nburst = 1.0001", "more than 3 decimal places"},
        {"limit = 1/s\nburst = 1000000000001", "the maximum is 1000000000000"},
        {"limit = 1/s\nqueue = 1", ":3: token-bucket does not use queue; remove it"},
        {"limit = 1/s\nalign = clock", ":3: token-bucket does not use align"},
        {"burst = 1\nlimit = 1/s\nalgorithm = sliding-log", ":2: sliding-log does not use burst"},
        {"limit = 1/s\nalgorithm = gcra",
         ":3: algorithm \"gcra\" is unknown; write token-bucket, "
         "leaky-bucket, fixed-window, sliding-log, sliding-counter, concurrency or fair-share"},
        {"limit = 1/s\nhold = 5s", ":3: token-bucket does not use hold"},
        {"algorithm = concurrency", ":1: policy p has no limit; add one like limit = 10"},
        {"algorithm = concurrency\nlimit = 5/s", ":3: limit \"5/s\" must be a plain whole number"},
        {"algorithm = concurrency\nlimit = 2.5", "must be a plain whole number"},
        {"algorithm = concurrency\nlimit = 16001", "N can be at most 16000"},
        {"algorithm = concurrency\nlimit = 5\nburst = 1", ":4: concurrency does not use burst"},
        {"algorithm = concurrency\nlimit = 5\nhold = 30", "has no unit; write 30s, 30m or 30h"},
        {"algorithm = concurrency\nlimit = 5\nhold = 0s", "use 1ms to 366d"},
        {"algorithm = concurrency\nlimit = 5\nhold = never", "must start with a number"},
        {"limit = 1/s\ndry_run = maybe", ":3: dry_run \"maybe\" is unknown; write true or false"},
        {"limit = 1/s\nrecord_keys = 2", ":3: record_keys \"2\" is unknown"},
        {"limit = 1/s\nalgorithm = fixed-window\nalign = x", "write clock or first-request"},
        {"limit = 1/s\nwhen_full = drop", "write evict, allow or deny"},
        {"limit = 1/s\nkeys = 0", ":3: keys \"0\" must be a whole number from 1 to 1000000000"},
        {"limit = 1/s\nkeys = 2.5", "must be a whole number"},
        {"limit = 1/s\nkeys = 1001M", "must be a whole number"},
        {"limit = 1/s\n[policy p]", ":3: policy p is already defined on line 1"},
        {"limit = 1/s\n[policy a b]",
         ":3: \"a b\" is not a policy name; use 1 to 63 characters from"},
        {"limit = 1/s\n[policy]", ":3: \"\" is not a policy name"},
        {"limit = 1/s\n[policy q", ":3: \"[policy q\" does not end with ]"},
        {"limit = 1/s\n[limits]", ":3: unknown section \"limits\"; write"},
        {"limit = 1/s\n[http]\n[http]", ":4: [http] is already on line 3"},
        {"limit = 1/s\n[http x]", ":3: this section takes no name"},
        {"limit = 1/s\n[http]\nipv6_prefix = 129", "from 1 to 128"},
        {"limit = 1/s\n[ratemap]\nregion = a/b", ":4: region \"a/b\" must be a name"},
        {"limit = 1/s\n[ratemap]\nmode = 0680", ":4: mode \"0680\" must be octal"},
        {"limit = 1/s\n[ratemap]\nmode = 4660", "must be octal"},
        {"limit = 1/s\n[ratemap]\nowner = no.such.user", "is unknown on this host"},
        {"limit = 1/s\n[ratemap]\ngroup = no.such.group", "is unknown on this host"},
        {"limit = \x1b[2J\xe2\x80\x9c", "limit \"\\x1b[2J“\""},
        {"limit = 1/s\nrafale_é = 2", ":3: unknown key \"rafale_é\""},
        {"limit = 1/s\nburst\xe2\x80\x8b = 2", ":3: unknown key \"burst\\xe2\\x80\\x8b\""},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, "[policy p]\n%s", cases[i][0]);
        expect_refused(text, cases[i][1]);
    }
    expect_refused("; nothing", "<text>:1: there is no policy");
    expect_refused("limit = 1/s", "<text>:1: \"limit = 1/s\" is outside any section");
}

Test(policy_file, a_line_may_be_as_long_as_the_file_and_the_file_a_mebibyte)
{
    static char text[MEBIBYTE + 2];
    ratemap_error error;

    snprintf(text, sizeof text, "[policy p]\nlimit = %*s", (int)MEBIBYTE - 19, "7/m");
    cr_expect_eq(describe_first(validate_text(text, &error), &error).limit, 7);
    text[MEBIBYTE] = '\n';
    expect_refused(text, "over the limit of 1 MiB");

    cr_expect_null(ratemap_open("/dev/zero", &error));
    cr_expect(strstr(error.message, "over the limit of 1 MiB"));
}

Test(policy_file, there_may_be_1024_policies_with_names_of_63_bytes)
{
    static char text[MEBIBYTE];
    size_t used = 0;

    for (int i = 0; i < 1024; i++)
        used += (size_t)snprintf(text + used, 128, "[policy %063d]\nlimit = 1/s\nkeys = 1\n", i);

    ratemap *map = ratemap_open_text(text, NULL);
    cr_expect(check_at(ratemap_policy_at(map, 1023), "key", 1, 0).allowed);
    cr_expect_null(ratemap_policy_at(map, 1024));
    ratemap_close(map);

    snprintf(text + used, 128, "[policy more]\nlimit = 1/s\n");
    expect_refused(text, ":3073: too many policies; the maximum is 1024");
    snprintf(text, 128, "[policy %064d]\nlimit = 1/s\n", 0);
    expect_refused(text, "is not a policy name");
}

Test(policy_file, a_file_must_be_readable_text_that_names_its_region)
{
    static const char unnamed[] = "[policy p]\nlimit = 1/s\n", binary[] = "\n[policy p]\0\n";
    ratemap_error error;

    cr_expect_null(ratemap_open(write_file("a.ini", unnamed, sizeof unnamed - 1), &error));
    cr_expect(strstr(error.message, "/a.ini:1: no region is named"), "%s", error.message);
    cr_expect_null(ratemap_open(write_file("b\n.ini", binary, sizeof binary - 1), &error));
    cr_expect(strstr(error.message, "/b\\x0a.ini:2: there is a NUL byte"), "%s", error.message);
    cr_expect_null(ratemap_open(scratch_path("missing"), &error));
    cr_expect(strstr(error.message, "/missing: No such file"), "%s", error.message);
    cr_expect_null(ratemap_open(scratch_path(""), &error));
    cr_expect(strstr(error.message, "Is a directory"), "%s", error.message);
}

/* Decodes with the C library, as a check that is independent of ratemap's decoder. */
static bool is_printable_utf8(const char *message)
{
    wchar_t wide[sizeof(ratemap_error)];

    if (mbstowcs(wide, message, COUNT_OF(wide)) == (size_t)-1)
        return false;
    for (const wchar_t *at = wide; *at; at++) {
        if (iswcntrl((wint_t)*at) || *at == 0xa0 /* no-break space */)
            return false;
    }
    return true;
}

Test(policy_file, damaged_text_is_accepted_or_refused_with_one_printable_line)
{
    static const char clean[] = "[ratemap]\nregion = /a/b\nmode = 0660\n[http]\nheaders = ietf\n"
                                "[policy p]\nalgorithm = leaky-bucket\nlimit = 10.5 per 15 min\n"
                                "burst = 20 ; note\nqueue = 100\nkeys = 10k\n";
    static const char likely[] = "0123456789. \n=/[];#\"\xc2\xa0";
    uint64_t seed = 0;
    int accepted = 0, unprintable = 0;

    cr_assert(setlocale(LC_CTYPE, "C.UTF-8"));
    for (int round = 0; round < 20000; round++) {
        char text[sizeof clean];
        ratemap_error error;

        memcpy(text, clean, sizeof clean);
        text[random_below(&seed, sizeof text - 1)] = likely[random_below(&seed, sizeof likely)];
        if (round % 2)
            text[random_below(&seed, sizeof text - 1)] = (char)random_below(&seed, 256);

        ratemap *map = validate_text(text, &error);
        accepted += map && ratemap_region_bytes(map) > 0;
        ratemap_close(map);
        unprintable += !is_printable_utf8(error.message);
    }
    cr_expect(accepted > 100 && unprintable == 0);
}
