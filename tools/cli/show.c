/* The operation that shows everything that a region holds about one key. */
#include <math.h>
#include <string.h>

#include "decision_text.h"
#include "denials.h"
#include "output.h"
#include "record_list.h"
#include "wall_time.h"

struct show_context {
    struct operation *operation;
    int64_t offset_ns;
    ratemap_text routed; /* the key under which routes count the given one */
    bool is_digest;      /* the given key is one, so its usage cannot be looked up */
    char digest[sizeof((ratemap_key_info *)0)->shown_as]; /* of a credential; or "" */
    const char *policy;                                   /* being shown; NULL for networks */
    json_object *denials;                                 /* being filled; NULL for text */
};

/* A key that is a credential in one policy is hidden in all of them. */
static ratemap_text shown(const struct show_context *context, ratemap_text key)
{
    return context->digest[0] ? text_of(context->digest) : key;
}

static void show_denial(const ratemap_denial *denial, void *argument)
{
    const struct show_context *context = argument;
    ratemap_denial hidden = *denial;

    if (denial->policy && !context->policy)
        return;
    hidden.key = shown(context, denial->key);
    hidden.is_digest |= context->digest[0] != '\0';
    if (context->denials) {
        json_append_finished(context->denials, json_for_denial(&hidden, context->offset_ns));
    } else {
        fputs(context->policy ? "    " : "address: ", stdout);
        print_denial(denial, context->offset_ns);
    }
}

static bool show_denials(struct show_context *context, ratemap_policy *policy, json_object *parent)
{
    context->policy = ratemap_policy_name(policy);
    context->denials = parent ? json_add_array(parent, "denials") : NULL;
    return find_denials(context->operation,
                        (ratemap_query){.policy = policy, .key = context->operation->key},
                        show_denial, context);
}

static void print_usage(const struct show_context *context, const ratemap_key_info *usage,
                        const ratemap_policy_info *policy)
{
    const ratemap_decision *decision = &usage->decision;

    if (isinf(decision->limit))
        fputs("unlimited", stdout);
    else
        printf("%s of %s used, %s remaining",
               format_amount(-floor_to_thousandth(-usage->used)).text,
               format_amount(decision->limit).text,
               format_amount(floor_to_thousandth(decision->remaining)).text);
    if (policy->calendar)
        printf(", next reset %s", policy->next_reset);
    else if (usage->next_reset_ns > 0)
        printf(", next reset %s", format_wall_time(usage->next_reset_ns + context->offset_ns).text);
    if (!decision->allowed)
        printf("; would be denied (%s)", ratemap_reason_name(decision->reason));
    if (!decision->allowed && decision->retry_after_ns > 0)
        printf(" for %s", format_time_left(decision->retry_after_ns).text);
}

static void print_policy(const struct show_context *context, ratemap_policy *policy,
                         ratemap_text key, const ratemap_key_info *usage,
                         const struct record_list *list)
{
    ratemap_policy_info info = {.size = sizeof info};

    ratemap_policy_describe(policy, &info);
    printf("%s: ", ratemap_policy_name(policy));
    if (context->is_digest)
        fputs("usage unknown", stdout);
    else
        print_usage(context, usage, &info);
    puts(text_equals(key, context->routed) ? "" : " (under the address as it is written)");
    for (size_t i = 0; i < list->count; i++) {
        fputs("    ", stdout);
        print_record(&list->records[i]);
        putchar('\n');
    }
}

static json_object *json_for_policy(const struct show_context *context, ratemap_text key,
                                    const ratemap_key_info *usage, struct record_list *list)
{
    json_object *object = context->is_digest
                              ? json_object_new_object()
                              : json_for_decision(&usage->decision, key.start, key.length);

    if (!context->is_digest) {
        json_add_amount(object, "used", usage->used);
        json_add_next_reset(object, usage->decision.policy);
    }
    for (ratemap_record_type type = RATEMAP_RECORD_OVERRIDE; type <= RATEMAP_RECORD_BAN; type++) {
        const ratemap_record *found = record_list_find(list, type);
        ratemap_record record = found ? *found : (ratemap_record){0};

        record.key = shown(context, record.key);
        record.flags |= context->digest[0] ? RATEMAP_RECORD_DIGEST : 0;
        json_object_object_add(object, record_type_name(type),
                               found ? json_for_record(&record) : NULL);
    }
    return object;
}

static bool describe(const struct show_context *context, ratemap_policy *policy, ratemap_text key,
                     ratemap_key_info *usage)
{
    *usage = (ratemap_key_info){.size = sizeof *usage};
    return context->is_digest ||
           operation_check(context->operation,
                           ratemap_key_describe(policy, key.start, key.length, usage));
}

/* A script may use an address as it is written. As in `peek`, that key is preferred while in use.
 */
static bool show_policy(struct show_context *context, ratemap_policy *policy, json_object *policies)
{
    struct operation *operation = context->operation;
    ratemap_query query = {.policy = policy, .key = operation->key};
    struct record_list list = {0};
    ratemap_key_info usage;
    json_object *object = NULL;
    bool ok = describe(context, policy, query.key, &usage);

    if (ok && !text_equals(query.key, context->routed) && !key_is_in_use(&usage)) {
        query.key = context->routed;
        ok = describe(context, policy, query.key, &usage);
    }
    ok = ok && record_list_add(&list, operation, query);
    operation_note_fallback(operation, &usage.decision);
    if (ok && policies) {
        object = json_for_policy(context, shown(context, query.key), &usage, &list);
        json_object_object_add(policies, ratemap_policy_name(policy), object);
    } else if (ok) {
        print_policy(context, policy, query.key, &usage, &list);
    }
    record_list_free(&list);
    return ok && show_denials(context, policy, object);
}

static bool show_networks(struct show_context *context, json_object *result)
{
    struct record_list list = {0};
    bool ok = record_list_add_networks(&list, context->operation, context->operation->key);

    if (result) {
        json_add_records(result, "bans", &list, RATEMAP_RECORD_BAN);
        json_add_records(result, "allowed", &list, RATEMAP_RECORD_ALLOW);
    }
    for (size_t i = 0; !result && i < list.count; i++) {
        printf("address: %s is ", list.records[i].key.start);
        print_record(&list.records[i]);
        putchar('\n');
    }
    record_list_free(&list);
    return ok && show_denials(context, NULL, result);
}

static bool find_digest(struct show_context *context)
{
    ratemap_policy *policy;
    ratemap_key_info usage;

    for (size_t i = 0;
         !context->digest[0] && (policy = ratemap_policy_at(context->operation->map, i)); i++) {
        if (!describe(context, policy, context->routed, &usage))
            return false;
        memcpy(context->digest, usage.shown_as, sizeof context->digest);
    }
    return true;
}

bool run_show(struct operation *operation)
{
    char address[RATEMAP_ADDRESS_KEY_SIZE];
    struct show_context context = {operation, wall_offset_ns(operation->map),
                                   routed_key(operation->map, operation->key, address),
                                   .is_digest = ratemap_is_digest(operation->key)};
    json_object *result = NULL, *policies = NULL;
    ratemap_policy *policy;

    if (!find_digest(&context))
        return false;

    ratemap_text key = shown(&context, context.routed);
    if (wants_json(operation)) {
        result = operation_result(operation);
        json_add_bytes(result, "key", key.start, key.length);
        json_add_flag(result, "digest", context.is_digest || context.digest[0]);
        policies = json_add_object(result, "policies");
    } else {
        fputs("key ", stdout);
        write_escaped(stdout, key.start, key.length);
        putchar('\n');
    }
    for (size_t i = 0; (policy = ratemap_policy_at(operation->map, i)); i++) {
        if (!show_policy(&context, policy, policies))
            return false;
    }
    if (context.is_digest)
        operation_note(operation,
                       "a digest finds records and denials; for usage, give the key itself");
    note_missing_denials(operation, NULL);
    return show_networks(&context, result);
}
