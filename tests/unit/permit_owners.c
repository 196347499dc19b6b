/* RATEMAP_OWNED: a permit is freed when its process ends, and at no other time. */
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/named_region.h"
#include "support/records.h"

SUITE(permit_owners);

#define OTHER_UID 65534

static const char *const forms[] = {"algorithm = concurrency\nlimit = 1\nhold = 1h\nkeys = 8\n",
                                    "algorithm = fair-share\nlimit = 1\nhold = 1h\n"};

#define FOR_FORMS(form)                                                                            \
    for (const char *const *(form) = forms; (form) < forms + COUNT_OF(forms); (form)++)

static ratemap_permit take(ratemap_policy *policy, uint32_t flags)
{
    ratemap_request request = request_for(policy, "key", 1);
    ratemap_decision decision;

    request.flags = flags;
    ratemap_check_all(&request, 1, &decision, NULL);
    return decision.permit;
}

struct holder {
    ratemap_policy *policy;
    uint32_t flags;
    bool (*before)(struct holder *),
        (*after)(struct holder *); /* optional; false fails the child */
    ratemap *second_map;
    ratemap_permit permit;
    pid_t pid;
    atomic_bool has_helper;
};

/* Forks a process that takes a permit and stops. Returns NULL if it has exited instead. */
static struct holder *start_holder(struct holder settings)
{
    struct holder *holder = memcpy(shared_memory(sizeof *holder), &settings, sizeof settings);
    pid_t child = fork();
    int status;

    if (child == 0) {
        if (holder->before && !holder->before(holder))
            _exit(1);
        holder->permit = take(holder->policy, holder->flags);
        if (!holder->after || holder->after(holder))
            raise(SIGSTOP);
        _exit(1);
    }
    cr_assert_eq(waitpid(child, &status, WUNTRACED), child);
    holder->pid = child;
    return WIFSTOPPED(status) ? holder : NULL;
}

/* It leaves a zombie, which has ended all the same. */
static void kill_holder(const struct holder *holder)
{
    cr_assert(holder && holder->permit.opaque[1] != 0);
    cr_assert_eq(kill(holder->pid, SIGKILL), 0);
    cr_assert_eq(waitid(P_PID, (id_t)holder->pid, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
}

static void skip_scan_interval(ratemap_policy *policy)
{
    const struct owner_table *table = &policy->view->owners;

    if (owner_table_is_used(table))
        shared_store(&table->area->next_scan_ns, 1);
}

static bool is_free(ratemap_policy *policy)
{
    skip_scan_interval(policy);
    return ratemap_peek(policy, "key", 3, 1, NULL) == RATEMAP_OK;
}

static void expect_freed_only_by_death(const struct holder *holder)
{
    cr_assert_not_null(holder);
    cr_expect_not(is_free(holder->policy));
    kill_holder(holder);
    cr_expect(is_free(holder->policy));
}

static void expect_kept_after_death(const struct holder *holder)
{
    kill_holder(holder);
    cr_expect_not(is_free(holder->policy));
    cr_expect_eq(ratemap_release(holder->policy, holder->permit), RATEMAP_OK);
}

Test(permit_owners, a_permit_outlives_a_stop_but_not_a_kill)
{
    FOR_FORMS(form)
    {
        ratemap_policy *policy = open_policy("%s", *form);

        expect_freed_only_by_death(start_holder((struct holder){policy, .flags = RATEMAP_OWNED}));
        cr_expect_eq(stats_of(policy).reclaimed, 1);
        cr_expect_eq(stats_of(policy).unowned, 0);
    }
}

Test(permit_owners, the_first_check_a_second_after_the_death_is_admitted)
{
    ratemap_policy *policy = open_policy("%s", forms[0]);
    struct holder *holder = start_holder((struct holder){policy, .flags = RATEMAP_OWNED});

    cr_expect_eq(admitted_of(policy, "key", 1), 0);
    kill_holder(holder);
    sleep(1);
    cr_expect_eq(admitted_of(policy, "key", 2), 1);
}

Test(permit_owners, every_kind_of_check_frees_it_without_a_denial_or_a_ban)
{
    for (int kind = 0; kind < 6; kind++) {
        ratemap *map = open_text("[policy p]\n%s%s[policy q]\nlimit = 9/s", forms[kind % 2],
                                 kind == 0 ? "ban = 1h\n" : "");
        ratemap_request requests[] = {request_for(ratemap_find(map, "p"), "key", 1),
                                      request_for(ratemap_find(map, "q"), "key", 1)};

        kill_holder(start_holder((struct holder){requests->policy, .flags = RATEMAP_OWNED}));
        ratemap_check(requests[1].policy, "key", 3, 0, NULL); /* so that the next is not timed */
        requests->flags = kind >= 4 ? RATEMAP_OWNED : 0;
        cr_expect_eq(ratemap_check_all(requests, kind < 2 ? 1 : 2, &(ratemap_decision){0}, NULL),
                     RATEMAP_OK, "%d", kind);
        cr_expect_eq(stats_of(requests->policy).denied, 0);
    }
}

Test(permit_owners, a_permit_without_the_flag_may_be_handed_on)
{
    FOR_FORMS(form)
    {
        ratemap_policy *policy = open_policy("%s", *form);

        cr_expect_eq(ratemap_release(policy, take(policy, RATEMAP_OWNED)), RATEMAP_OK);
        expect_kept_after_death(start_holder((struct holder){.policy = policy}));
    }
}

static bool fork_a_child(struct holder *holder)
{
    pid_t child = fork();

    (void)holder;
    if (child == 0)
        _exit(0);
    return waitpid(child, NULL, 0) == child;
}

static bool close_the_map(struct holder *holder)
{
    ratemap_close(holder->policy->map);
    return true;
}

Test(permit_owners, a_fork_a_close_or_anothers_renewal_hands_it_on)
{
    FOR_FORMS(form)
    {
        struct holder settings = {open_policy("%s", *form), .flags = RATEMAP_OWNED};
        struct holder *renewed = start_holder(settings);

        cr_expect_eq(ratemap_renew(settings.policy, renewed->permit), RATEMAP_OK);
        expect_kept_after_death(renewed);
        settings.after = fork_a_child;
        expect_kept_after_death(start_holder(settings));
        settings.after = close_the_map;
        expect_kept_after_death(start_holder(settings));
    }
}

static int lifeline[2];

/* The child lives until the test's own process closes the pipe. */
static bool start_a_helper(struct holder *holder)
{
    if (ratemap_release(holder->policy, take(holder->policy, RATEMAP_OWNED)) != RATEMAP_OK)
        return false;
    if (fork() == 0) {
        holder->has_helper = true;
        _exit(close(lifeline[1]) + (int)read(lifeline[0], &(char){0}, 1));
    }
    while (!holder->has_helper)
        sched_yield();
    return true;
}

static bool renew_and_migrate(struct holder *holder)
{
    return ratemap_renew(holder->policy, holder->permit) == RATEMAP_OK &&
           ratemap_apply_text(holder->policy->map,
                              "[policy p]\nalgorithm = concurrency\nlimit = 1\nkeys = 99",
                              NULL) == RATEMAP_OK;
}

Test(permit_owners, an_earlier_child_a_renewal_and_a_migration_leave_it_owned)
{
    cr_assert_eq(pipe(lifeline), 0);
    expect_freed_only_by_death(start_holder((struct holder){
        open_policy("%s", forms[0]), RATEMAP_OWNED, start_a_helper, .after = renew_and_migrate}));
    close(lifeline[1]);
}

static bool drop_privileges(struct holder *holder)
{
    (void)holder;
    return setgroups(0, NULL) == 0 && setgid(OTHER_UID) == 0 && setuid(OTHER_UID) == 0;
}

static bool close_the_second_map(struct holder *holder)
{
    ratemap_close(holder->second_map);
    return true;
}

Test(permit_owners, a_worker_that_cannot_open_the_file_is_an_owner_too)
{
    char settings[128];

    snprintf(settings, sizeof settings, "[policy p]\n%s", forms[1]);

    struct text text = region_text(scratch_path("region"), settings);
    struct holder holder = {ratemap_find(open_text("%s", text.text), "p"), RATEMAP_OWNED,
                            .after = close_the_second_map,
                            .second_map = open_text("%s", text.text)};

    expect_freed_only_by_death(start_holder(holder));
    if (geteuid() != 0)
        skip_test("only root can drop its privileges");
    holder.before = drop_privileges;
    expect_freed_only_by_death(start_holder(holder));
}

/* The child is process 1 of a new namespace. Its parent passes on its result. */
static int64_t in_pid_namespace(void *context, int index)
{
    struct holder *holder = context;
    int status;

    (void)index;
    if (unshare(CLONE_NEWPID) != 0)
        return -1;

    pid_t child = fork();
    if (child == 0)
        _exit(getpid() != 1
                  ? 2
                  : is_free(holder->policy) && take(holder->policy, RATEMAP_OWNED).opaque[1] != 0);
    return waitpid(child, &status, 0) == child ? WEXITSTATUS(status) : RACER_FAILED;
}

/* Each of the later processes has the pid of the one whose permit it finds. */
Test(permit_owners, pids_and_their_namespaces_do_not_matter)
{
    struct holder *holder =
        start_holder((struct holder){open_policy("%s", forms[0]), .flags = RATEMAP_OWNED});
    int64_t was_admitted = in_child(in_pid_namespace, holder);

    kill_holder(holder);
    if (was_admitted < 0)
        skip_test("no permission for a pid namespace");
    cr_expect_eq(was_admitted, 0);
    cr_expect_eq(in_child(in_pid_namespace, holder), 1);
    cr_expect_eq(in_child(in_pid_namespace, holder), 1);
    cr_expect_eq(stats_of(holder->policy).reclaimed, 2);
}

Test(permit_owners, a_permit_that_finds_no_cell_is_counted_and_still_limits)
{
    ratemap_policy *policy = ratemap_find(
        open_text(
            "[ratemap]\nmax_owned_permits = 1\n[policy p]\nalgorithm = concurrency\nlimit = 5"),
        "p");
    ratemap_policy *off = ratemap_find(
        open_text("[ratemap]\nmax_owned_permits = off\n[policy p]\n%s", forms[0]), "p");
    ratemap_permit permits[5];

    for (int round = 1; round <= 2; round++) {
        for (size_t i = 0; i < COUNT_OF(permits); i++)
            permits[i] = take(policy, RATEMAP_OWNED);
        cr_expect_eq(take(policy, RATEMAP_OWNED).opaque[1], 0);
        cr_expect_eq(stats_of(policy).unowned, 3 * (uint64_t)round);
        for (size_t i = 0; i < COUNT_OF(permits); i++)
            cr_expect_eq(ratemap_release(policy, permits[i]), RATEMAP_OK);
    }
    expect_kept_after_death(start_holder((struct holder){off, .flags = RATEMAP_OWNED}));
    cr_expect_eq(stats_of(off).unowned, 0);
}

static bool take_many_more(struct holder *holder)
{
    for (int i = 1; i < 200; i++)
        take(holder->policy, RATEMAP_OWNED);
    return true;
}

/* So many permits use the permit cache. */
Test(permit_owners, all_of_an_owners_permits_are_freed_and_no_others)
{
    ratemap_policy *policy = open_policy("algorithm = concurrency\nlimit = 300\nkeys = 1");
    struct holder *holder =
        start_holder((struct holder){policy, RATEMAP_OWNED, .after = take_many_more});

    for (int i = 0; i < 50; i++)
        take(policy, i % 2 ? RATEMAP_OWNED : 0);
    cr_expect_eq(stats_of(policy).in_use, 250);
    kill_holder(holder);
    skip_scan_interval(policy);
    cr_expect_eq(stats_of(policy).in_use, 50);
}
