/* ratemap_check_batch: independent checks whose cache misses overlap, because each key's primary
 * group is prefetched several checks ahead. Memory bandwidth is then the limit, so prefetching the
 * alternate group too would cost more than it saves for the few keys that live there.
 */
#include "check/call.h"
#include "check/fast_path.h"

#define LOOKAHEAD 16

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
    if (request->flags & ~(uint32_t)RATEMAP_AT)
        return ratemap_check_all(request, 1, out, NULL);
    if (request->flags & RATEMAP_AT)
        return ratemap_check_at(request->policy, request->key, request->key_len, request->cost,
                                request->now_ns, out);
    return fast_path_run(&prepared->call, 0, out);
}

FLATTEN int ratemap_check_batch(const ratemap_request *requests, size_t count,
                                ratemap_decision *out)
{
    struct prepared ring[LOOKAHEAD];
    int result = RATEMAP_OK;

    if (!requests && count > 0) {
        for (size_t i = 0; out && i < count; i++)
            decision_set_error(NULL, RATEMAP_ERR_ARGUMENT, &out[i]);
        return RATEMAP_ERR_ARGUMENT;
    }
    for (size_t i = 0; i < count && i < LOOKAHEAD; i++)
        prepare(&ring[i], &requests[i]);
    for (size_t i = 0; i < count; i++) {
        int status = run(&ring[i % LOOKAHEAD], &requests[i], out ? &out[i] : NULL);
        result = result < 0 || (status >= 0 && status < result) ? result : status;
        if (i + LOOKAHEAD < count)
            prepare(&ring[i % LOOKAHEAD], &requests[i + LOOKAHEAD]);
    }
    return result;
}
