/* The operations on one key's usage: check, peek, charge, refund and reset. */
#include <arpa/inet.h>
#include <string.h>

#include "cluster_status.h"
#include "decision_text.h"
#include "number.h"
#include "output.h"
#include "policy_list.h"
#include "record_list.h"

/* `check --wait` polls, because a release, a reset or a new limit can end the wait early. */
#define POLL_INTERVAL_NS (50 * NS_PER_MS)

enum action { CHECK, PEEK, CHARGE, REFUND, RESET };

struct key_call {
    struct operation *operation;
    enum action action;
    struct policy_list policies;
    ratemap_request request;                    /* its policy is the first in the list */
    char address_key[RATEMAP_ADDRESS_KEY_SIZE]; /* the key of routes, if it differs; or "" */
    double refunded;
};

static void print_line(const struct key_call *call, const ratemap_decision *decision,
                       const char *verb)
{
    ratemap_policy_info info = {.size = sizeof info};

    print_decision(decision, verb, call->policies.count > 1);
    if (call->action == REFUND)
        printf(", %s returned", format_amount(floor_to_thousandth(call->refunded)).text);
    if (call->action == PEEK && ratemap_policy_describe(decision->policy, &info) == RATEMAP_OK &&
        info.calendar)
        printf(", next reset %s", info.next_reset);
    putchar('\n');
}

static bool report(const struct key_call *call, const ratemap_decision *decision,
                   const char *if_allowed, const char *if_denied)
{
    struct operation *operation = call->operation;

    if (!operation_check(operation, decision->status))
        return false;
    operation_note_fallback(operation, decision);
    operation->is_denied = !decision->allowed;
    if (!wants_json(operation)) {
        print_line(call, decision, decision->allowed ? if_allowed : if_denied);
        return true;
    }
    operation->result = json_for_decision(decision, call->request.key, call->request.key_len);
    if (call->action == REFUND)
        json_add_amount(operation->result, "refunded", call->refunded);
    if (call->action == PEEK)
        json_add_next_reset(operation->result, decision->policy);
    return true;
}

static bool can_wait(const ratemap_decision *decision)
{
    return decision->status == RATEMAP_DENIED && decision->retry_after_ns != RATEMAP_NEVER;
}

/* A policy that is listed twice is charged twice. */
static double total_cost_for(const struct key_call *call, const ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};
    uint64_t times = 0;

    for (size_t i = 0; i < call->policies.count; i++)
        times += call->policies.requests[i].policy == policy;
    if (times == 1 || ratemap_policy_describe(policy, &info) != RATEMAP_OK)
        return call->request.cost;
    return (double)(times * cost_in_thousandths(call->request.cost, info.cost_unit)) / 1000;
}

/* Polls with peeks, so that one wait is counted as one denial. */
static void wait_for_quota(struct key_call *call, ratemap_decision decision)
{
    const ratemap_request *request = &call->request;
    double cost = total_cost_for(call, decision.policy);

    while (can_wait(&decision)) {
        pause_for(decision.retry_after_ns < POLL_INTERVAL_NS ? decision.retry_after_ns
                                                             : POLL_INTERVAL_NS);
        ratemap_peek(decision.policy, request->key, request->key_len, cost, &decision);
        operation_note_fallback(call->operation, &decision);
    }
}

static bool check_key(struct key_call *call)
{
    ratemap_decision decision, each[RATEMAP_REQUESTS_MAX];

    for (;;) {
        int status = policy_list_check(&call->policies, call->request, &decision, each);
        for (size_t i = 0; status >= 0 && i < call->policies.count; i++)
            operation_note_fallback(call->operation, &each[i]);
        if (!option_of(call->operation, OPTION_WAIT) || !can_wait(&decision))
            break;
        wait_for_quota(call, decision);
    }
    pause_for(decision.delay_ns);
    return report(call, &decision, "admitted", "denied");
}

static bool peek_key(struct key_call *call)
{
    const ratemap_request *request = &call->request;
    ratemap_decision decision;

    ratemap_peek(request->policy, request->key, request->key_len, request->cost, &decision);
    return report(call, &decision, "would be admitted", "would be denied");
}

static bool charge_key(struct key_call *call)
{
    const ratemap_request *request = &call->request;
    ratemap_decision decision;

    ratemap_charge(request->policy, request->key, request->key_len, request->cost, &decision);
    return report(call, &decision, "charged", "not charged");
}

static bool refund_key(struct key_call *call)
{
    ratemap_decision decision;

    ratemap_refund_with(&call->request, &call->refunded, &decision);
    return report(call, &decision, "refunded", "refunded");
}

static bool reset_key(struct key_call *call)
{
    struct operation *operation = call->operation;
    const ratemap_request *request = &call->request;
    int status = ratemap_reset(request->policy, operation->key.start, operation->key.length);

    if (status == RATEMAP_OK && call->address_key[0])
        status = ratemap_reset(request->policy, call->address_key, strlen(call->address_key));
    if (status == RATEMAP_ERR_UNREACHABLE)
        return operation_fail(operation, status, "the reset was not confirmed because %s",
                              unreachable_cause(operation->map));
    if (!operation_check(operation, status) || !note_network_bans(operation, operation->key))
        return false;
    if (wants_json(operation)) {
        json_object *result = operation_result(operation);
        json_add_text(result, "policy", ratemap_policy_name(request->policy));
        json_add_bytes(result, "key", request->key, request->key_len);
        json_add_flag(result, "reset", true);
    }
    return true;
}

static bool is_in_use(ratemap_policy *policy, const char *key)
{
    ratemap_key_info info = {.size = sizeof info};

    return ratemap_key_describe(policy, key, strlen(key), &info) == RATEMAP_OK &&
           key_is_in_use(&info);
}

/* Routes count an IPv6 client under its network or its IPv4 address. A script may use the address
 * itself as a key, so that text is what gets charged, and is preferred while it is in use.
 * Unlike routed_key, this accepts no port: resetting "192.0.2.7:80" must not reset "192.0.2.7". */
static void find_address_key(struct key_call *call)
{
    struct operation *operation = call->operation;
    struct sockaddr_in6 address = {.sin6_family = AF_INET6};
    ratemap_request *request = &call->request;
    const char *given = operation->key.start;
    char key[RATEMAP_ADDRESS_KEY_SIZE];

    if (strlen(given) != operation->key.length ||
        inet_pton(AF_INET6, given, &address.sin6_addr) != 1 ||
        ratemap_address_key(operation->map, (struct sockaddr *)&address, key) < 0 ||
        strcmp(key, given) == 0)
        return;
    memcpy(call->address_key, key, sizeof key);
    if (!is_in_use(request->policy, key))
        return;

    if (call->action != CHECK && call->action != CHARGE && !is_in_use(request->policy, given)) {
        operation_note(operation, "using the key %s, under which routes count this address", key);
        request->key = call->address_key;
        request->key_len = strlen(key);
    } else if (call->action == RESET) {
        operation_note(operation,
                       "also resetting the key %s, under which routes count this address", key);
    } else {
        operation_note(operation,
                       "using the key as it is written; routes count this address under %s", key);
    }
}

static bool find_policies(struct key_call *call)
{
    if (call->action != CHECK)
        return operation_find_policy(call->operation, &call->request.policy);
    if (!operation_find_policies(call->operation, &call->policies))
        return false;
    call->request.policy = call->policies.requests[0].policy;
    return true;
}

static bool run_on_key(struct operation *operation, enum action action,
                       bool (*run)(struct key_call *))
{
    const char *cost = option_of(operation, OPTION_COST);
    struct key_call call = {
        operation,
        action,
        .request = {.key = operation->key.start, .key_len = operation->key.length, .cost = 1},
    };

    if (cost && !parse_cost(cost, &call.request.cost))
        return operation_fail(operation, RATEMAP_ERR_COST, "cost \"%.*s\" " COST_RULE,
                              quoted_length(cost), cost);
    if (!find_policies(&call))
        return false;
    find_address_key(&call);
    return run(&call);
}

bool run_check(struct operation *operation)
{
    return run_on_key(operation, CHECK, check_key);
}

bool run_peek(struct operation *operation)
{
    return run_on_key(operation, PEEK, peek_key);
}

bool run_charge(struct operation *operation)
{
    return run_on_key(operation, CHARGE, charge_key);
}

bool run_refund(struct operation *operation)
{
    return run_on_key(operation, REFUND, refund_key);
}

bool run_reset(struct operation *operation)
{
    return run_on_key(operation, RESET, reset_key);
}
