#include "engine/attempt.h"

FLATTEN struct check_result decide_with_permit_cache(const struct view *view,
                                                     struct shared_pair *slot, struct pair seen,
                                                     uint64_t now, bool may_be_early,
                                                     struct operation *op, ratemap_decision *out)
{
    struct slot_ref ref = {slot, seen};
    struct record record = view_record(view, ref);
    struct cached_permits cached;

    record.summary = permit_cache_load(&cached, view, ref, now, is_check_or_peek(op->action));

    struct evaluation eval = evaluate(&concurrency, view, record, now, op);
    claim_permit(&concurrency, view, ref, now, op, &eval);
    if (record.summary && eval.writes)
        record.summary = permit_cache_advance(&cached, view, ref, now, eval.state);

    struct check_result result =
        conclude(&concurrency, view, ref, record, now, may_be_early, op, eval, out);
    if (record.summary && !(result.flags & RESULT_RETRY))
        permit_cache_store(&cached); /* permit_cache.h (B) */
    return result;
}
