/* Independent checks. Each is an ordinary one, but its key's home group is asked of memory some
 * checks ahead, so that their cache misses overlap. Memory then sets the pace, and asking for the
 * other group too would cost more than the few keys that are there would save.
 */
#include "check/call.h"
#include "engine/fill_decision.h"

#define AHEAD 16

struct prepared {
    int status;
    struct call call;
};

static ALWAYS_INLINE void prepare(struct prepared *prepared, const ratemap_request *request)
{
    prepared->status = call_prepare_request(&prepared->call, request);
    if (likely(prepared->status == RATEMAP_OK))
        table_hint_prefetch(&request->policy->table, prepared->call.fingerprint, PRIMARY_GROUP);
}

static ALWAYS_INLINE int run(const struct prepared *prepared, const ratemap_request *request,
                             ratemap_decision *out)
{
    if (unlikely(prepared->status != RATEMAP_OK)) {
        if (out)
            decision_set_error(request->policy, prepared->status, out);
        return prepared->status;
    }
    if (request->flags & RATEMAP_NOWAIT)
        return ratemap_check_all(request, 1, out, NULL);
    if (request->flags & RATEMAP_AT)
        return ratemap_check_at(request->policy, request->key, request->key_len, request->cost,
                                request->now_ns, out);
    return call_fast_path(&prepared->call, out);
}

FLATTEN int ratemap_check_batch(const ratemap_request *requests, size_t count,
                                ratemap_decision *out)
{
    struct prepared ring[AHEAD];
    int result = RATEMAP_OK;

    if (!requests && count > 0) {
        for (size_t i = 0; out && i < count; i++)
            decision_set_error(NULL, RATEMAP_ERR_ARGUMENT, &out[i]);
        return RATEMAP_ERR_ARGUMENT;
    }
    for (size_t i = 0; i < count && i < AHEAD; i++)
        prepare(&ring[i], &requests[i]);
    for (size_t i = 0; i < count; i++) {
        int status = run(&ring[i % AHEAD], &requests[i], out ? &out[i] : NULL);
        result = result < 0 || (status >= 0 && status < result) ? result : status;
        if (i + AHEAD < count)
            prepare(&ring[i % AHEAD], &requests[i + AHEAD]);
    }
    return result;
}
