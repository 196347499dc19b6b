/* The retry loop around attempt.h, which also allocates a slot for a new key. A caller retries only
 * because another caller's CAS succeeded, or once to read the clock with a fence. migrate.c
 * describes what a reconfiguration adds.
 */
#include "engine/decide.h"

#include "algorithm/registry.h"
#include "engine/migrate.h"
#include "engine/new_key.h"
#include "table/lookup.h"

static struct check_result reset_key(const struct view *view, struct slot_ref ref)
{
    bool is_gone = was_settled(view->algorithm, view, ref) && slot_clear(ref);
    return is_gone ? (struct check_result){0} : RETRY;
}

static NEVER_INLINE struct check_result decide_general(const struct view *view,
                                                       struct operation *op, ratemap_decision *out)
{
    struct slot_alloc alloc = slot_alloc_for(view, op);
    struct check_result result;

    if (view->previous && !migrate_key(view, op->fingerprint))
        return UNFINISHED;
    do {
        struct slot_ref ref = table_find(&view->table, op->fingerprint);
        if (view_has_override(view, op->fingerprint))
            return UNFINISHED;
        if (!ref.slot)
            result = decide_absent(view->algorithm, view, &alloc, op, out);
        else if (op->action == ACTION_RESET)
            result = reset_key(view, ref);
        else
            result = decide_existing(view->algorithm, view, ref, op, out);
    } while (result.flags & RESULT_RETRY);
    return result;
}

/* The compiler makes a copy of this for each algorithm, so no indirect calls remain in it. */
static ALWAYS_INLINE struct check_result decide_specialized(const struct algorithm *algorithm,
                                                            const struct view *view,
                                                            struct operation *op,
                                                            ratemap_decision *out)
{
    for (unsigned failures = 0; likely(!view->previous); failures++) {
        struct slot_ref ref = table_find(&view->table, op->fingerprint);
        if (unlikely(!ref.slot || op->action == ACTION_RESET) ||
            view_may_have_record(view, op->fingerprint))
            break;

        struct check_result result = decide_existing(algorithm, view, ref, op, out);
        if (likely(!(result.flags & RESULT_RETRY)))
            return result;
        op->timing = with_fence(op->timing);
        if (result.flags & RESULT_CAS_FAILED)
            back_off(failures);
    }
    op->timing = with_fence(op->timing);
    return decide_general(view, op, out);
}

static ALWAYS_INLINE struct check_result check_new_key(const struct algorithm *algorithm,
                                                       const struct view *view,
                                                       uint64_t fingerprint, uint64_t cost,
                                                       ratemap_decision *out)
{
    struct operation op = {ACTION_CHECK, BY_UNFENCED_CLOCK, fingerprint, .receipt.cost = cost};
    struct slot_alloc alloc = slot_alloc_for(view, &op);

    return decide_absent(algorithm, view, &alloc, &op, out);
}

/* With `when_full = evict`, a new key always gets a slot, so a peek need not look for one. The key
 * has no stored time that could be later than `now`, so the clock is not read again. */
static ALWAYS_INLINE struct check_result peek_new_key(const struct algorithm *algorithm,
                                                      const struct view *view, uint64_t now,
                                                      uint64_t cost, ratemap_decision *out)
{
    struct operation op = {ACTION_PEEK, BY_UNFENCED_CLOCK, 0, .receipt.cost = cost};

    if (view->policy.when_full != WHEN_FULL_EVICT || !view_is_current(view) ||
        !policy_clock_accepts(&view->policy_clock, now))
        return RETRY;
    return decide_new_key_at(algorithm, view, NULL, now, &op, out);
}

static ALWAYS_INLINE struct check_result attempt_at(const struct algorithm *algorithm,
                                                    enum action action, const struct view *view,
                                                    struct slot_ref ref, uint64_t now,
                                                    uint64_t cost, ratemap_decision *out)
{
    struct operation op = {action, BY_UNFENCED_CLOCK, fingerprint_of(ref.seen.tag),
                           .receipt.cost = cost};

    if (unlikely(!policy_clock_accepts(&view->policy_clock, now) ||
                 may_be_newer(algorithm, view, view_record(view, ref), now)))
        return RETRY;
    return decide_at(algorithm, view, ref, now, true, &op, out);
}

static ALWAYS_INLINE bool has_room(const struct algorithm *algorithm, const struct view *view,
                                   uint64_t state, uint64_t now, uint64_t cost)
{
    return !algorithm->settle && cost > 0 && policy_clock_accepts(&view->policy_clock, now) &&
           algorithm->step(&view->params, (struct record){.state = state}, now, cost).admitted;
}

#define DEFINE_ATTEMPT(function, name, action)                                                     \
    static FLATTEN struct check_result function(const struct view *view,                           \
                                                const struct slot_ref *ref, uint64_t now,          \
                                                uint64_t cost, ratemap_decision *out)              \
    {                                                                                              \
        return attempt_at(&(name), action, view, *ref, now, cost, out);                            \
    }
#define DEFINE_DECIDERS(name, number)                                                              \
    static FLATTEN struct check_result decide_##name(const struct view *view,                      \
                                                     struct operation *op, ratemap_decision *out)  \
    {                                                                                              \
        return decide_specialized(&(name), view, op, out);                                         \
    }                                                                                              \
    static FLATTEN struct check_result check_new_key_##name(                                       \
        const struct view *view, uint64_t fingerprint, uint64_t cost, ratemap_decision *out)       \
    {                                                                                              \
        return check_new_key(&(name), view, fingerprint, cost, out);                               \
    }                                                                                              \
    static FLATTEN struct check_result peek_new_key_##name(const struct view *view, uint64_t now,  \
                                                           uint64_t cost, ratemap_decision *out)   \
    {                                                                                              \
        return peek_new_key(&(name), view, now, cost, out);                                        \
    }                                                                                              \
    static FLATTEN bool has_room_##name(const struct view *view, uint64_t state, uint64_t now,     \
                                        uint64_t cost)                                             \
    {                                                                                              \
        return has_room(&(name), view, state, now, cost);                                          \
    }                                                                                              \
    DEFINE_ATTEMPT(check_##name, name, ACTION_CHECK)                                               \
    DEFINE_ATTEMPT(peek_##name, name, ACTION_PEEK)
FOR_EACH_ALGORITHM(DEFINE_DECIDERS)

#define ADDRESSES(name, number)                                                                    \
    [number] = {decide_##name, check_new_key_##name, peek_new_key_##name,                          \
                check_##name,  peek_##name,          has_room_##name},

struct deciders deciders_for(uint32_t algorithm)
{
    static const struct deciders all[] = {FOR_EACH_ALGORITHM(ADDRESSES)};
    return all[algorithm];
}
