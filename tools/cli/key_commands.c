/* The commands on one key: check, peek, charge, refund and reset. */
#include <stdio.h>
#include <string.h>

#include "arguments.h"
#include "cluster.h"
#include "config.h"
#include "decision.h"
#include "json.h"
#include "number.h"
#include "policies.h"
#include "text.h"

/* A release, a reset or a new limit can end a wait early. */
#define LOOK_AGAIN_NS (50 * NS_PER_MS)

struct request {
    ratemap *map;
    struct policy_list policies;
    ratemap_request terms; /* with the first of the policies */
    bool as_json;
    bool waits;
    bool has_fallen_back;
};

static int report_error(int status)
{
    complain("%s", ratemap_strerror(status));
    return EXIT_ERROR;
}

static void note_fallback(struct request *request, const ratemap_decision *decision)
{
    if (decision->reason != RATEMAP_REASON_UNREACHABLE || request->has_fallen_back)
        return;
    request->has_fallen_back = true;
    complain("note: decided by `on_unreachable` because %s", why_unreachable(request->map));
}

static int report(const struct request *request, const ratemap_decision *decision,
                  const char *if_allowed, const char *if_denied)
{
    if (decision->status < 0)
        return report_error(decision->status);
    if (request->as_json)
        json_print(json_for_decision(decision, request->terms.key, request->terms.key_len));
    else
        print_decision(decision, decision->allowed ? if_allowed : if_denied,
                       request->policies.count > 1);
    return decision->allowed ? EXIT_DONE : EXIT_DENIED;
}

static bool can_wait(const ratemap_decision *decision)
{
    return decision->status == RATEMAP_DENIED && decision->retry_after_ns != RATEMAP_NEVER;
}

/* A policy that is named twice is charged twice. */
static double cost_under(const struct request *request, const ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};
    uint64_t times = 0;

    for (size_t i = 0; i < request->policies.count; i++)
        times += request->policies.requests[i].policy == policy;
    if (times == 1 || ratemap_policy_describe(policy, &info) != RATEMAP_OK)
        return request->terms.cost;
    return (double)(times * cost_in_thousandths(request->terms.cost, info.cost_unit)) / 1000;
}

/* By peeks, so that waiting does not count as being denied again and again. */
static void wait_for_room(struct request *request, ratemap_decision decision)
{
    const ratemap_request *terms = &request->terms;
    double cost = cost_under(request, decision.policy);

    while (can_wait(&decision)) {
        pause_for(decision.retry_after_ns < LOOK_AGAIN_NS ? decision.retry_after_ns
                                                          : LOOK_AGAIN_NS);
        ratemap_peek(decision.policy, terms->key, terms->key_len, cost, &decision);
        note_fallback(request, &decision);
    }
}

static int check_key(struct request *request)
{
    ratemap_decision decision, each[RATEMAP_REQUESTS_MAX];

    for (;;) {
        int status = policy_list_check(&request->policies, request->terms, &decision, each);
        for (size_t i = 0; status >= 0 && i < request->policies.count; i++)
            note_fallback(request, &each[i]);
        if (!request->waits || !can_wait(&decision))
            break;
        wait_for_room(request, decision);
    }
    pause_for(decision.delay_ns);
    return report(request, &decision, "admitted", "denied");
}

typedef int key_call(ratemap_policy *, const void *, size_t, double, ratemap_decision *);

static int call_and_report(struct request *request, key_call *call, const char *if_allowed,
                           const char *if_denied)
{
    const ratemap_request *terms = &request->terms;
    ratemap_decision decision;

    call(terms->policy, terms->key, terms->key_len, terms->cost, &decision);
    note_fallback(request, &decision);
    return report(request, &decision, if_allowed, if_denied);
}

static int peek_key(struct request *request)
{
    return call_and_report(request, ratemap_peek, "would be admitted", "would be denied");
}

static int charge_key(struct request *request)
{
    return call_and_report(request, ratemap_charge, "charged", "not charged");
}

static int refund_key(struct request *request)
{
    return call_and_report(request, ratemap_refund, "refunded", "not refunded");
}

static int reset_key(struct request *request)
{
    const ratemap_request *terms = &request->terms;
    int status = ratemap_reset(terms->policy, terms->key, terms->key_len);

    if (status == RATEMAP_ERR_UNREACHABLE) {
        complain("the reset was not confirmed because %s", why_unreachable(request->map));
        return EXIT_ERROR;
    }
    if (status < 0)
        return report_error(status);
    if (request->as_json) {
        json_object *object = json_object_new_object();
        json_add_text(object, "policy", ratemap_policy_name(terms->policy));
        json_add_text(object, "key", terms->key);
        json_add_flag(object, "reset", true);
        json_print(object);
    }
    return EXIT_DONE;
}

static bool find_policies(struct request *request, ratemap *map, const struct arguments *arguments,
                          bool takes_several)
{
    const char *names = arguments->operands[0];

    if (!takes_several && strchr(names, ','))
        return complain("%s accepts only one policy", arguments->command);
    if (!policy_list_find(&request->policies, map, names))
        return complain("%s%s", request->policies.fault,
                        ratemap_differs(map) ? ", and `ratemap apply` makes them live" : "");
    request->map = map;
    request->terms.policy = request->policies.requests[0].policy;
    return true;
}

static int run_on_key(const struct arguments *arguments, uint64_t flags,
                      int (*act)(struct request *))
{
    const char *cost = arguments->options[OPTION_COST];
    struct request request = {
        .terms = {.key = arguments->operands[1],
                  .key_len = strlen(arguments->operands[1]),
                  .cost = 1},
        .as_json = arguments->options[OPTION_JSON] != NULL,
        .waits = arguments->options[OPTION_WAIT] != NULL,
    };

    if (cost && !parse_cost(cost, &request.terms.cost)) {
        complain("cost \"%.*s\" " COST_RULE, quoted_length(cost), cost);
        return EXIT_ERROR;
    }

    ratemap *map = open_config(arguments, flags);
    bool ok = map && find_policies(&request, map, arguments, act == check_key);
    int status = ok ? act(&request) : EXIT_ERROR;
    if (status != EXIT_ERROR && !ratemap_region_path(map))
        complain("note: the region is private, so its state is lost when this command exits");
    if (status != EXIT_ERROR)
        note_if_file_differs(map);
    ratemap_close(map);
    return status;
}

static int check(const struct arguments *arguments)
{
    return run_on_key(arguments, RATEMAP_OPEN_KEEP_LIVE, check_key);
}

static int peek(const struct arguments *arguments)
{
    return run_on_key(arguments, RATEMAP_OPEN_ATTACH_ONLY, peek_key);
}

static int charge(const struct arguments *arguments)
{
    return run_on_key(arguments, RATEMAP_OPEN_KEEP_LIVE, charge_key);
}

static int refund(const struct arguments *arguments)
{
    return run_on_key(arguments, RATEMAP_OPEN_ATTACH_ONLY, refund_key);
}

static int reset(const struct arguments *arguments)
{
    return run_on_key(arguments, RATEMAP_OPEN_ATTACH_ONLY, reset_key);
}

const struct command check_command = {
    .name = "check",
    .synopsis = "-c FILE POLICY[,POLICY...] KEY [--cost C] [--wait]",
    .summary = "check one request, and charge it if admitted",
    .details =
        "Checks one request. With several policies, either all are charged or none is. Sleeps\n"
        "for the delay of a leaky bucket. Exits with 0 if admitted and 1 if denied. Creates\n"
        "the region if it does not exist.",
    .options = TAKES(OPTION_COST) | TAKES(OPTION_WAIT),
    .operand_count = 2,
    .run = check,
};

const struct command peek_command = {
    .name = "peek",
    .synopsis = "-c FILE POLICY KEY [--cost C]",
    .summary = "show a key's remaining quota without charging it",
    .details =
        "Shows a key's remaining quota without charging it. Exits with 0 if a check would be\n"
        "admitted and 1 if it would be denied.",
    .options = TAKES(OPTION_COST),
    .operand_count = 2,
    .run = peek,
};

const struct command charge_command = {
    .name = "charge",
    .synopsis = "-c FILE POLICY KEY [--cost C]",
    .summary = "charge a key even if that exceeds its limit",
    .details =
        "Charges a key even if that puts it in debt. Exits with 1 only if the table is full\n"
        "and `when_full` is deny. Creates the region if it does not exist.",
    .options = TAKES(OPTION_COST),
    .operand_count = 2,
    .run = charge,
};

const struct command refund_command = {
    .name = "refund",
    .synopsis = "-c FILE POLICY KEY [--cost C]",
    .summary = "refund a key's most recent charges",
    .details = "Refunds up to C of the key's unexpired charges. Usage never goes below zero.",
    .options = TAKES(OPTION_COST),
    .operand_count = 2,
    .run = refund,
};

const struct command reset_command = {
    .name = "reset",
    .synopsis = "-c FILE POLICY KEY",
    .summary = "clear a key's usage",
    .details = "Clears a key's usage under one policy, which restores its full quota.",
    .operand_count = 2,
    .run = reset,
};
