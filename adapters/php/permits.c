/* The permits that the script holds, and their release at the end of their request. */
#include "php_ratemap.h"

/* The permits of one decision. They belong to the request, because a script may discard the
 * Decision as soon as it has read `allowed`. The set uses persistent memory: in request memory,
 * memory_limit could abort the request before the permits are recorded (B). */
struct permit_set {
    struct permit_set *next;
    uint64_t id;
    pid_t owner;
    const struct limiter *limiter; /* from forRequest(); NULL for PHP's own request */
    ratemap_worker_ref *ref;
    size_t count;
    ratemap_decision each[];
};

uint64_t permits_hold(const struct limiter *limiter, const ratemap_decision *each, size_t count)
{
    if (ratemap_permit_count(each, count) == 0)
        return 0;

    struct permit_set *set = pemalloc(sizeof *set + count * sizeof *each, true);
    *set = (struct permit_set){
        .next = RATEMAP_G(permits),
        .id = ++RATEMAP_G(last_permit_set_id),
        .owner = getpid(),
        .limiter = limiter->given.headers ? limiter : NULL,
        .ref = ratemap_worker_ref_retain(limiter->ref),
        .count = count,
    };
    memcpy(set->each, each, count * sizeof *each);
    RATEMAP_G(permits) = set;
    return set->id;
}

/* Returns the list link that points to the set, or NULL. */
static struct permit_set **find_set(uint64_t id)
{
    struct permit_set **link = &RATEMAP_G(permits);

    while (id && *link && (*link)->id > id)
        link = &(*link)->next;
    return *link && (*link)->id == id ? link : NULL;
}

/* Returns whether the permits were released and all were still held. */
static bool remove_set(struct permit_set **link, bool release)
{
    struct permit_set *set = *link;
    bool were_held = release && ratemap_release_all(set->each, set->count) == RATEMAP_OK;

    *link = set->next;
    ratemap_worker_ref_release(set->ref);
    pefree(set, true);
    return were_held;
}

bool permits_release(uint64_t id)
{
    struct permit_set **link = find_set(id);

    return link && remove_set(link, true);
}

bool permits_renew(uint64_t id)
{
    struct permit_set **link = find_set(id);

    return link && ratemap_renew_all((*link)->each, (*link)->count) == RATEMAP_OK;
}

/* A forked child must not release the permits that it inherited from its parent. */
bool permits_end_request(const struct limiter *limiter)
{
    bool has_released = false;

    for (struct permit_set **link = &RATEMAP_G(permits); *link;) {
        if (!limiter || (*link)->limiter == limiter)
            has_released |= remove_set(link, (*link)->owner == getpid());
        else
            link = &(*link)->next;
    }
    return has_released;
}
