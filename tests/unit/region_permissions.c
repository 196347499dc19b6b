#include <grp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/named_region.h"

SUITE(region_access);

#define STRANGER 54321

static void need_root(void)
{
    if (geteuid() != 0)
        skip_test("needs root");
    cr_assert_eq(chmod(scratch_path(""), 01777), 0);
}

static bool become_stranger(void)
{
    return setgroups(0, NULL) == 0 && setgid(STRANGER) == 0 && setuid(STRANGER) == 0;
}

static int64_t visit_as_stranger(void *text, int index)
{
    (void)index;
    return become_stranger() ? visit(text) : RACER_FAILED;
}

static int64_t destroy_as_stranger(void *policy_file, int index)
{
    (void)index;
    return become_stranger() ? ratemap_destroy(policy_file, NULL) : RACER_FAILED;
}

Test(region_access, a_strangers_is_refused_unless_named_as_its_owner)
{
    need_root();
    const char *path = scratch_path("region");
    struct text text = named(path, POLICY);

    cr_expect_eq(in_child(visit_as_stranger, text.text), RATEMAP_OK);
    expect_refused(path, POLICY, RATEMAP_ERR_PERMISSION,
                   "is owned by uid 54321, which is not the caller");
    cr_expect_eq(visit(named(path, "owner = 54321\n" POLICY).text), RATEMAP_OK);
}

Test(region_access, mode_and_group_decide_who_may_use_it)
{
    need_root();
    struct text closed = named(used_up_region(), POLICY);
    struct text open = named(scratch_path("open"), "mode = 0660\ngroup = 54321\n" POLICY);
    char policy_file[128];

    cr_expect_eq(in_child(visit_as_stranger, closed.text), RATEMAP_ERR_PERMISSION);
    cr_expect_eq(visit(open.text), RATEMAP_OK);
    cr_expect_eq(in_child(visit_as_stranger, open.text), RATEMAP_OK);

    snprintf(policy_file, sizeof policy_file, "%s", write_text("p", open.text));
    cr_assert_eq(chmod(policy_file, 0644), 0);
    cr_expect_eq(in_child(destroy_as_stranger, policy_file), RATEMAP_ERR_PERMISSION);
    cr_expect_eq(visit(open.text), RATEMAP_OK);
    cr_expect_eq(visit(open.text), RATEMAP_DENIED);
}

static int64_t apply_as_stranger(void *text, int index)
{
    (void)index;
    return become_stranger() ? ratemap_apply_text(NULL, text, NULL) : RACER_FAILED;
}

Test(region_access, apply_changes_the_access_that_the_file_states_and_no_other)
{
    need_root();
    const char *path = used_up_region();
    struct text shared = named(path, "mode = 0660\ngroup = 54321\n" POLICY);
    struct text raised = named(path, "[policy p]\nlimit = 4/d");
    struct text grabbed = named(path, "mode = 0666\n[policy p]\nlimit = 9/d");

    cr_expect_eq(ratemap_apply_text(NULL, shared.text, NULL), RATEMAP_OK);
    cr_expect_eq(in_child(apply_as_stranger, raised.text), RATEMAP_OK);
    cr_expect_eq(in_child(apply_as_stranger, grabbed.text), RATEMAP_ERR_PERMISSION);
    cr_expect_eq(in_child(visit_as_stranger, raised.text), RATEMAP_OK);
    cr_expect_eq(in_child(visit_as_stranger, raised.text), RATEMAP_DENIED);
}

static int64_t check_as_stranger(void *policy, int index)
{
    (void)index;
    return become_stranger() ? ratemap_check(policy, "key", 3, 1, NULL) : RACER_FAILED;
}

Test(region_access, a_worker_that_has_dropped_its_privileges_follows_a_change)
{
    need_root();
    const char *path = used_up_region();
    ratemap_policy *policy = ratemap_find(open_text("%s", named(path, POLICY).text), "p");

    cr_expect_eq(ratemap_apply_text(NULL, named(path, "[policy p]\nlimit = 4/d").text, NULL), 0);
    cr_expect_eq(in_child(check_as_stranger, policy), RATEMAP_OK);
    cr_expect_eq(in_child(check_as_stranger, policy), RATEMAP_DENIED);
}
