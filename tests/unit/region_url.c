/* URLs in place of a policy file. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "support/named_region.h"

SUITE(region_url);

/* The region's path, or the error. */
static struct text resolve(const char *url)
{
    ratemap_options options = {sizeof options, url, .flags = RATEMAP_OPEN_VALIDATE_ONLY};
    ratemap_error error;
    ratemap *map = ratemap_open_with(&options, &error);
    struct text result;

    snprintf(result.text, sizeof result.text, "%s", map ? ratemap_region_path(map) : error.message);
    ratemap_close(map);
    return result;
}

Test(region_url, a_url_names_a_region_or_is_refused_with_the_cause)
{
    static const char *const rows[][2] = {
        {"ratemap://api", "/dev/shm/ratemap.api"},
        {"ratemap://api/?keys=1M&mode=0660", "/dev/shm/ratemap.api"},
        {"ratemap:///run/my%20app/limits", "/run/my app/limits"},
        {"ratemap://api?keys=lots", "ratemap://api?keys=lots: dynamic_keys \"lots\" must be"},
        {"ratemap://api?size=1", "unknown key \"size\""},
        {"ratemap://api?region=other", "region"},
        {"ratemap://localhost:6379", "must be a name"},
        {"ratemap://a%0Amode=0666", "cannot hold a control character"},
        {"ratemap://a?%5Bhttp]&mode=0660", "cannot hold"},
    };
    static char long_url[5000] = "ratemap://a?";

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct text result = resolve(rows[i][0]);
        cr_expect(strstr(result.text, rows[i][1]), "%s", result.text);
    }
    while (strlen(long_url) + 5 <= 4096)
        memcpy(long_url + strlen(long_url), "keys&", sizeof "keys&");
    cr_expect(strstr(resolve(long_url).text, "dynamic_keys"));
    memcpy(long_url + strlen(long_url), "keys&", sizeof "keys&");
    cr_expect(strstr(resolve(long_url).text, "at most 4096 bytes"));
}

static struct text default_in(const char *folder)
{
    cr_assert(mkdir(folder, 0700) == 0 && chdir(folder) == 0);
    return resolve("ratemap://");
}

Test(region_url, each_application_has_a_default_region_that_its_releases_share)
{
    struct text shop = default_in(scratch_path("shop"));
    struct text release = default_in("20270101120000");

    cr_assert(chdir("..") == 0 && rmdir("20270101120000") == 0);
    cr_expect(strstr(shop.text, "/dev/shm/ratemap.app-"));
    cr_expect_str_eq(release.text, shop.text);
    cr_expect_str_neq(default_in(scratch_path("blog")).text, shop.text);
}

Test(region_url, opening_or_applying_a_url_leaves_a_files_policies_alone)
{
    ratemap *by_file = open_text("%s", region_text(scratch_path("region"), POLICY).text);
    char url[256];

    snprintf(url, sizeof url, "ratemap://%s", scratch_path("region"));
    cr_expect_eq(admitted_of(ratemap_find(by_file, "p"), "k", 2), 2);
    cr_expect_eq(ratemap_apply(NULL, url, NULL), RATEMAP_OK);

    ratemap *by_url = open_url(url);
    cr_expect_eq(admitted_of(ratemap_find(by_url, "p"), "k", 2), 1);
    cr_expect(!ratemap_differs(by_url));
    define(by_url, "1/s");
    cr_expect(!ratemap_differs(by_url) && !ratemap_differs(by_file));
}
