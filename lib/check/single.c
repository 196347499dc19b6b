/* The public calls on one key, apart from ratemap_check, which is in fast_path.c. */
#include "check/single.h"

#include "check/call.h"

static ALWAYS_INLINE int run(struct call call, ratemap_policy *policy, const void *key,
                             size_t key_len, double cost, ratemap_decision *out)
{
    int status = call_prepare(&call, policy, key, key_len, cost);

    call.is_counted = call.action == ACTION_CHECK || call.action == ACTION_CHARGE;
    if (likely(status == RATEMAP_OK))
        status = result_status(call_run(&call, out));
    if (unlikely(status < 0) && out)
        decision_set_error(policy, status, out);
    return status;
}

static ALWAYS_INLINE struct call as_given(enum action action, int64_t now_ns)
{
    struct call call = call_init(action, AS_GIVEN);

    call.given_ns = now_ns;
    return call;
}

/* The call is at `now_ns` if the request has RATEMAP_AT, and otherwise by the clock. */
static ALWAYS_INLINE struct call as_requested(enum action action, const ratemap_request *request,
                                              int64_t now_ns)
{
    return request->flags & RATEMAP_AT ? as_given(action, now_ns) : call_init(action, BY_CLOCK);
}

int ratemap_check_at(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                     int64_t now_ns, ratemap_decision *out)
{
    return run(as_given(ACTION_CHECK, now_ns), policy, key, key_len, cost, out);
}

int ratemap_peek(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                 ratemap_decision *out)
{
    return run(call_init(ACTION_PEEK, BY_CLOCK), policy, key, key_len, cost, out);
}

int ratemap_peek_at(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                    int64_t now_ns, ratemap_decision *out)
{
    return run(as_given(ACTION_PEEK, now_ns), policy, key, key_len, cost, out);
}

int ratemap_refund(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                   ratemap_decision *out)
{
    return run(call_init(ACTION_REFUND, BY_CLOCK), policy, key, key_len, cost, out);
}

int ratemap_refund_at(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                      int64_t now_ns, ratemap_decision *out)
{
    return run(as_given(ACTION_REFUND, now_ns), policy, key, key_len, cost, out);
}

int ratemap_refund_with(const ratemap_request *request, double *refunded, ratemap_decision *out)
{
    double amount = 0;
    int status = RATEMAP_ERR_ARGUMENT;

    if (request && request_is_well_formed(request) && !(request->flags & RATEMAP_NOWAIT)) {
        struct call call = as_requested(ACTION_REFUND, request, request->now_ns);
        call.refunded = &amount;
        status = run(call, request->policy, request->key, request->key_len, request->cost, out);
    } else if (out) {
        decision_set_error(request ? request->policy : NULL, status, out);
    }
    if (refunded)
        *refunded = status < 0 ? 0 : amount;
    return status;
}

int ratemap_charge(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                   ratemap_decision *out)
{
    return run(call_init(ACTION_CHARGE, BY_CLOCK), policy, key, key_len, cost, out);
}

int ratemap_charge_at(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                      int64_t now_ns, ratemap_decision *out)
{
    return run(as_given(ACTION_CHARGE, now_ns), policy, key, key_len, cost, out);
}

int request_adjust(const ratemap_request *request, enum action action, double cost,
                   int64_t elapsed_ns)
{
    int64_t now_ns;

    if (__builtin_add_overflow(request->now_ns, elapsed_ns, &now_ns))
        now_ns = INT64_MAX;

    struct call call = as_requested(action, request, now_ns);
    call.is_unawaited = request->flags & RATEMAP_NOWAIT;
    return run(call, request->policy, request->key, request->key_len, cost, NULL);
}

int request_peek(const ratemap_request *request, double cost, ratemap_decision *out)
{
    struct call call = as_requested(ACTION_PEEK, request, request->now_ns);

    call.flags = request->flags;
    return run(call, request->policy, request->key, request->key_len, cost, out);
}

int ratemap_reset(ratemap_policy *policy, const void *key, size_t key_len)
{
    return run(call_init(ACTION_RESET, BY_CLOCK), policy, key, key_len, 0, NULL);
}

static int run_on_permit(enum action action, ratemap_policy *policy, ratemap_permit permit)
{
    if (!policy)
        return RATEMAP_ERR_ARGUMENT;

    struct call call = call_init(action, policy->map->region.is_named ? BY_CLOCK : AS_LATEST);
    call.policy = policy;
    call.fingerprint = fingerprint_of(permit.opaque[PERMIT_FINGERPRINT]);
    call.receipt.cost = THOUSAND;
    call.receipt.permit = permit.opaque[PERMIT_NUMBER];
    return result_status(call_run(&call, NULL));
}

int ratemap_release(ratemap_policy *policy, ratemap_permit permit)
{
    return run_on_permit(ACTION_RELEASE, policy, permit);
}

int ratemap_renew(ratemap_policy *policy, ratemap_permit permit)
{
    return run_on_permit(ACTION_RENEW, policy, permit);
}
