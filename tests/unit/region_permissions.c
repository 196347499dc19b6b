/* A region's mode, owner and group. These tests need root, in order to switch users. */
#include <grp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/named_region.h"

SUITE(region_permissions);

#define OTHER_UID 54321

static void require_root(void)
{
    if (geteuid() != 0)
        skip_test("needs root");
    cr_assert_eq(chmod(scratch_path(""), 01777), 0);
}

static bool become_other_user(void)
{
    return setgroups(0, NULL) == 0 && setgid(OTHER_UID) == 0 && setuid(OTHER_UID) == 0;
}

static int64_t open_as_other_user(void *text, int index)
{
    (void)index;
    return become_other_user() ? open_and_check(text) : RACER_FAILED;
}

static int64_t destroy_as_other_user(void *policy_file, int index)
{
    (void)index;
    return become_other_user() ? ratemap_destroy(policy_file, NULL) : RACER_FAILED;
}

Test(region_permissions, another_users_region_is_refused_unless_owner_names_that_user)
{
    require_root();
    const char *path = scratch_path("region");
    struct text text = region_text(path, POLICY);

    cr_expect_eq(in_child(open_as_other_user, text.text), RATEMAP_OK);
    expect_refused(path, POLICY, RATEMAP_ERR_PERMISSION,
                   "is owned by uid 54321, which is not the caller");
    cr_expect_eq(open_and_check(region_text(path, "owner = 54321\n" POLICY).text), RATEMAP_OK);
}

Test(region_permissions, mode_and_group_decide_who_may_use_a_region)
{
    require_root();
    struct text closed = region_text(exhausted_region(), POLICY);
    struct text open = region_text(scratch_path("open"), "mode = 0660\ngroup = 54321\n" POLICY);
    char policy_file[128];

    cr_expect_eq(in_child(open_as_other_user, closed.text), RATEMAP_ERR_PERMISSION);
    cr_expect_eq(open_and_check(open.text), RATEMAP_OK);
    cr_expect_eq(in_child(open_as_other_user, open.text), RATEMAP_OK);

    snprintf(policy_file, sizeof policy_file, "%s", write_text("p", open.text));
    cr_assert_eq(chmod(policy_file, 0644), 0);
    cr_expect_eq(in_child(destroy_as_other_user, policy_file), RATEMAP_ERR_PERMISSION);
    cr_expect_eq(open_and_check(open.text), RATEMAP_OK);
    cr_expect_eq(open_and_check(open.text), RATEMAP_DENIED);
}

static int64_t apply_as_other_user(void *text, int index)
{
    (void)index;
    return become_other_user() ? ratemap_apply_text(NULL, text, NULL) : RACER_FAILED;
}

Test(region_permissions, apply_changes_only_the_permissions_that_the_file_sets)
{
    require_root();
    const char *path = exhausted_region();
    struct text shared = region_text(path, "mode = 0660\ngroup = 54321\n" POLICY);
    struct text raised = region_text(path, "[policy p]\nlimit = 4/d");
    struct text widened = region_text(path, "mode = 0666\n[policy p]\nlimit = 9/d");

    cr_expect_eq(ratemap_apply_text(NULL, shared.text, NULL), RATEMAP_OK);
    cr_expect_eq(in_child(apply_as_other_user, raised.text), RATEMAP_OK);
    cr_expect_eq(in_child(apply_as_other_user, widened.text), RATEMAP_ERR_PERMISSION);
    cr_expect_eq(in_child(open_as_other_user, raised.text), RATEMAP_OK);
    cr_expect_eq(in_child(open_as_other_user, raised.text), RATEMAP_DENIED);
}

static int64_t check_as_other_user(void *policy, int index)
{
    (void)index;
    return become_other_user() ? ratemap_check(policy, "key", 3, 1, NULL) : RACER_FAILED;
}

Test(region_permissions, a_worker_that_has_dropped_its_privileges_follows_a_change)
{
    require_root();
    const char *path = exhausted_region();
    ratemap_policy *policy = ratemap_find(open_text("%s", region_text(path, POLICY).text), "p");

    cr_expect_eq(ratemap_apply_text(NULL, region_text(path, "[policy p]\nlimit = 4/d").text, NULL),
                 0);
    cr_expect_eq(in_child(check_as_other_user, policy), RATEMAP_OK);
    cr_expect_eq(in_child(check_as_other_user, policy), RATEMAP_DENIED);
}
