/* Sets of networks, and the list files that fill them. */
#include <stdio.h>
#include <stdlib.h>

#include "config/networks.h"
#include "support/criterion_helpers.h"
#include "support/http_request.h"

SUITE(network_lists);

#define ROUTE "[policy p]\nlimit = 1/s\nkeys = 1\n[route r]\nmatch = *\napply = p\n"

/* With few random bytes, addresses cluster, and many are in a network or next to one. */
static struct address random_address(uint64_t *seed, unsigned spread)
{
    struct address address = {random_below(seed, 2) ? FAMILY_IPV4 : FAMILY_IPV6, {0}};

    for (unsigned i = 0; i < address_bits(&address) / 8; i++)
        address.bytes[i] = (uint8_t)(random_below(seed, spread) * (255 / (spread - 1)));
    return address;
}

Test(network_lists, a_lookup_agrees_with_a_scan_of_the_list)
{
    uint64_t seed = 1;
    unsigned found = 0;

    for (unsigned round = 0; round < 300; round++) {
        struct network given[200];
        size_t count = 1 + random_below(&seed, round % 2 ? 3 : COUNT_OF(given));
        unsigned spread = round % 3 ? 2 + round % 5 : 256;

        for (size_t i = 0; i < count; i++) {
            struct address address = random_address(&seed, spread);
            unsigned bits = address_bits(&address);

            bits -= (unsigned)random_below(&seed, round % 7 ? bits * 3 / 4 : bits + 1);
            given[i] = (struct network){address_masked(address, bits), (uint8_t)bits};
        }

        struct networks set = {.list = memcpy(malloc(sizeof given), given, sizeof given),
                               .count = count};
        cr_assert(networks_finish(&set));
        for (size_t probe = 0; probe < 200; probe++) {
            struct address address =
                probe < count / 2 ? given[probe].first : random_address(&seed, spread);
            bool expected = false;

            for (size_t i = 0; i < count; i++)
                expected |= network_contains(&given[i], &address);
            if (networks_contain(&set, &address) != expected)
                cr_assert(false, "round %u, probe %zu", round, probe);
            found += expected;
        }
        networks_free(&set);
    }
    cr_expect(found > 5000 && found < 55000, "%u", found);
}

static bool is_exempt(ratemap *map, const char *peer)
{
    return keys_for(map, REQUEST(.peer = peer))[0] == '\0';
}

Test(network_lists, a_list_file_reads_as_people_save_it_and_may_be_beside_the_policy_file)
{
    ratemap *map = open_text(ROUTE);
    ratemap_error error;

    write_text("my list.txt", "\xef\xbb\xbf# office\r\n\r\n 10.1.0.0/16 ; first floor\r\n"
                              "\"10.2.0.1\",\r10.3.0.0/16;SBL1\n10.4.0.1, 2001:db8::/32");
    write_text("limits.ini", ROUTE "exempt = 10.9.0.1 file:my list.txt, 10.8.0.1");
    cr_assert_eq(ratemap_apply(map, scratch_path("limits.ini"), &error), RATEMAP_OK, "%s",
                 error.message);

    const char *const listed[] = {"10.1.2.3",    "10.2.0.1", "10.3.0.9", "10.4.0.1",
                                  "2001:db8::1", "10.9.0.1", "10.8.0.1"};
    for (size_t i = 0; i < COUNT_OF(listed); i++)
        cr_expect(is_exempt(map, listed[i]), "%s", listed[i]);
    cr_expect_not(is_exempt(map, "10.2.0.2"));
}

Test(network_lists, a_missing_or_bad_list_names_its_place_and_changes_nothing)
{
    ratemap *map = open_text(ROUTE "exempt = 10.0.0.1");
    const char *const rows[][2] = {
        {ROUTE "from = file:missing.txt", "missing.txt: No such file"},
        {ROUTE "exempt = file:bad.txt", "bad.txt:2: exempt \"office\" is not an IP address"},
        {ROUTE "exempt = file:.", "Is a directory"},
        {ROUTE "exempt = file:/dev/zero", "over the limit of 8 MiB"},
        {ROUTE "exempt = file:", "needs a whole path"},
    };
    ratemap_error error;

    write_text("bad.txt", "10.0.0.2\noffice\n");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        write_text("limits.ini", rows[i][0]);
        cr_expect_eq(ratemap_apply(map, scratch_path("limits.ini"), &error), RATEMAP_ERR_CONFIG);
        cr_expect(strstr(error.message, "limits.ini:7: ") && strstr(error.message, rows[i][1]),
                  "%s", error.message);
        cr_expect(is_exempt(map, "10.0.0.1"));
    }
    cr_expect_eq(ratemap_apply_text(map, ROUTE "exempt = file:bad.txt", &error),
                 RATEMAP_ERR_CONFIG);
    cr_expect(strstr(error.message, "needs a whole path"), "%s", error.message);
}

Test(network_lists, a_list_may_have_100000_networks_and_the_routes_a_stated_size)
{
    FILE *file = fopen(scratch_path("list.txt"), "w");
    ratemap *map = open_text(ROUTE);
    char text[1024] = ROUTE "exempt = file:list.txt\n", *end = text + strlen(text);
    ratemap_error error;

    for (unsigned i = 0; i < 100000; i++)
        fprintf(file, "2001:db8:%x:%x:1:2:3:0/112\n", 0x1000 + (i >> 12), 0x1000 + (i & 0xfff));
    fclose(file);
    write_text("limits.ini", text);
    cr_assert_eq(ratemap_apply(map, scratch_path("limits.ini"), &error), RATEMAP_OK, "%s",
                 error.message);
    cr_expect(is_exempt(map, "2001:db8:1018:1001:1:2:3:9"));
    cr_expect_not(is_exempt(map, "2001:db8:1018:1001:1:2:4:9"));

    sprintf(end, "[route b]\nmatch = /b\napply = p\nfrom = file:list.txt\nexempt = file:list.txt");
    write_text("limits.ini", text);
    cr_expect_eq(ratemap_apply(map, scratch_path("limits.ini"), &error), RATEMAP_ERR_CONFIG);
    cr_expect(strstr(error.message, ":8: the routes and their lists are over"), "%s",
              error.message);
}
