#include "permits.h"

#include "../../tools/common/decision.h"

/* Not in the request's memory, where `memory_limit` could end the request with a permit taken and
 * not yet listed (B). The newest is first. */
struct held_permit {
    struct held_permit *next;
    uint64_t holder;
    pid_t process;
    struct shared_map *shared;
    ratemap_policy *policy;
    ratemap_permit permit;
};

uint64_t permits_hold(struct shared_map *shared, const ratemap_decision *each, size_t count)
{
    uint64_t holder = 0;

    for (size_t i = 0; i < count; i++) {
        if (!decision_owns_permit(each, i))
            continue;
        if (!holder)
            holder = ++RATEMAP_G(last_holder);

        struct held_permit *held = pemalloc(sizeof *held, true);
        *held = (struct held_permit){
            .next = RATEMAP_G(permits),
            .holder = holder,
            .process = getpid(),
            .shared = maps_keep(shared),
            .policy = each[i].policy,
            .permit = each[i].permit,
        };
        RATEMAP_G(permits) = held;
    }
    return holder;
}

static void unlist(struct held_permit **link)
{
    struct held_permit *held = *link;

    *link = held->next;
    maps_drop(held->shared);
    pefree(held, true);
}

/* The link to the first of a holder's permits, which are all together; or NULL. */
static struct held_permit **find_holder(uint64_t holder)
{
    struct held_permit **link = &RATEMAP_G(permits);

    while (holder && *link && (*link)->holder > holder)
        link = &(*link)->next;
    return *link && (*link)->holder == holder ? link : NULL;
}

bool permits_release(uint64_t holder)
{
    struct held_permit **link = find_holder(holder);
    bool were_held = link != NULL;

    while (link && *link && (*link)->holder == holder) {
        were_held &= ratemap_release((*link)->policy, (*link)->permit) == RATEMAP_OK;
        unlist(link);
    }
    return were_held;
}

bool permits_renew(uint64_t holder)
{
    struct held_permit **link = find_holder(holder);
    bool were_held = link != NULL;

    for (; link && *link && (*link)->holder == holder; link = &(*link)->next)
        were_held &= ratemap_renew((*link)->policy, (*link)->permit) == RATEMAP_OK;
    return were_held;
}

void permits_end_request(void)
{
    struct held_permit **link = &RATEMAP_G(permits);

    while (*link) {
        /* The end of a forked child is not the end of its parent's work. */
        if ((*link)->process == getpid())
            ratemap_release((*link)->policy, (*link)->permit);
        unlist(link);
    }
}
