/* The class Ratemap\Limiter: parses the arguments of each method and calls the library. */
#include "limiter_arginfo.h"

#include <math.h>

typedef int key_call(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                     ratemap_decision *out);

static zend_object_handlers handlers;

static struct limiter *from_object(zend_object *object)
{
    return (struct limiter *)((char *)object - offsetof(struct limiter, object));
}

struct limiter *limiter_of(zval *object)
{
    return from_object(Z_OBJ_P(object));
}

static zend_object *create_object(zend_class_entry *entry)
{
    struct limiter *limiter = zend_object_alloc(sizeof *limiter, entry);

    zend_object_std_init(&limiter->object, entry);
    limiter->object.handlers = &handlers;
    return &limiter->object;
}

struct limiter *limiter_create_like(const struct limiter *other)
{
    struct limiter *limiter = from_object(create_object(other->object.ce));

    limiter->file = other->file ? zend_string_copy(other->file) : NULL;
    return limiter;
}

static void clear_limiter(struct limiter *limiter)
{
    if (limiter->given.headers)
        given_request_clear(limiter);
    if (limiter->file)
        zend_string_release(limiter->file);
    ratemap_worker_ref_release(limiter->ref);
    ratemap_worker_close(limiter->worker);
    memset(limiter, 0, offsetof(struct limiter, object));
}

static void free_object(zend_object *object)
{
    clear_limiter(from_object(object));
    zend_object_std_dtor(object);
}

/* Opens nothing, so that any failure happens in guard(), which can fail open. */
static ZEND_METHOD(Limiter, __construct)
{
    struct limiter *limiter = limiter_of(ZEND_THIS);
    zend_string *file = NULL;
    char absolute[MAXPATHLEN];

    ZEND_PARSE_PARAMETERS_START(0, 1)
        Z_PARAM_OPTIONAL
        Z_PARAM_PATH_STR_OR_NULL(file)
    ZEND_PARSE_PARAMETERS_END();

    clear_limiter(limiter);
    if (!file)
        return;
    if (ZSTR_VAL(file)[0] == '/' && ZSTR_LEN(file) < MAXPATHLEN) {
        limiter->file = zend_string_copy(file);
    } else if (expand_filepath(ZSTR_VAL(file), absolute)) {
        limiter->file = zend_string_init(absolute, strlen(absolute), false);
    } else {
        zend_argument_value_error(1, "must be a path of 1 to %d bytes", MAXPATHLEN - 1);
        RETURN_THROWS();
    }
}

bool limiter_prepare(struct limiter *limiter)
{
    ratemap_error error;
    bool is_ready = worker_prepare(limiter, &error);

    if (!is_ready)
        error_throw(&error);
    return is_ready;
}

ratemap_policy *limiter_find(struct limiter *limiter, const zend_string *name)
{
    ratemap_policy *policy;
    ratemap_error error;

    if (ratemap_worker_find(limiter->worker, limiter->ref, text_of(name), &policy, &error) >= 0)
        return policy;
    error_throw(&error);
    return NULL;
}

bool limiter_succeeded(struct limiter *limiter, const ratemap_policy *policy, int status)
{
    ratemap_error error;

    if (EXPECTED(status >= 0))
        return true;
    ratemap_worker_describe_error(limiter->worker, limiter->ref, policy, status, &error);
    error_throw(&error);
    return false;
}

/* A NULL `call` means reset(), which takes no cost and returns no decision. */
static void call_on_key(INTERNAL_FUNCTION_PARAMETERS, key_call *call)
{
    struct limiter *limiter = limiter_of(ZEND_THIS);
    zend_string *name, *key;
    double cost = 1;
    ratemap_decision decision;

    ZEND_PARSE_PARAMETERS_START(2, call ? 3 : 2)
        Z_PARAM_STR(name)
        Z_PARAM_STR(key)
        Z_PARAM_OPTIONAL
        Z_PARAM_DOUBLE(cost)
    ZEND_PARSE_PARAMETERS_END();

    ratemap_policy *policy = limiter_prepare(limiter) ? limiter_find(limiter, name) : NULL;
    if (!policy)
        RETURN_THROWS();

    ratemap_request request = {policy, ZSTR_VAL(key), ZSTR_LEN(key), .cost = cost};
    double refunded = 0;
    int status;

    if (call == ratemap_refund)
        status = ratemap_refund_with(&request, &refunded, &decision);
    else if (call)
        status = call(policy, request.key, request.key_len, cost, &decision);
    else
        status = ratemap_reset(policy, request.key, request.key_len);
    if (!limiter_succeeded(limiter, policy, status) || !call)
        return;

    decision_create(return_value, limiter, &decision, permits_hold(limiter, &decision, 1));
    if (call == ratemap_refund)
        decision_set_refunded(Z_OBJ_P(return_value), refunded);
}

static int check_owned(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                       ratemap_decision *out)
{
    ratemap_request request = {policy, key, key_len, cost, .flags = RATEMAP_OWNED};

    return ratemap_check_all(&request, 1, out, NULL);
}

#define DEFINE_KEY_METHOD(name, call)                                                              \
    static ZEND_METHOD(Limiter, name)                                                              \
    {                                                                                              \
        call_on_key(INTERNAL_FUNCTION_PARAM_PASSTHRU, call);                                       \
    }

DEFINE_KEY_METHOD(check, check_owned)
DEFINE_KEY_METHOD(peek, ratemap_peek)
DEFINE_KEY_METHOD(charge, ratemap_charge)
DEFINE_KEY_METHOD(refund, ratemap_refund)
DEFINE_KEY_METHOD(reset, NULL)

/* Parses [policy, key] or [policy, key, cost]. Returns the policy's name, or NULL if invalid. */
static zend_string *parse_limit(zval *limit, ratemap_request *request)
{
    ZVAL_DEREF(limit);
    if (Z_TYPE_P(limit) != IS_ARRAY)
        return NULL;

    zval *policy = zend_hash_index_find_deref(Z_ARRVAL_P(limit), 0);
    zval *key = zend_hash_index_find_deref(Z_ARRVAL_P(limit), 1);
    zval *cost = zend_hash_index_find_deref(Z_ARRVAL_P(limit), 2);
    if (!policy || Z_TYPE_P(policy) != IS_STRING || !key || Z_TYPE_P(key) != IS_STRING ||
        (cost && Z_TYPE_P(cost) != IS_LONG && Z_TYPE_P(cost) != IS_DOUBLE) ||
        zend_hash_num_elements(Z_ARRVAL_P(limit)) != (cost ? 3 : 2))
        return NULL;

    *request = (ratemap_request){.key = Z_STRVAL_P(key),
                                 .key_len = Z_STRLEN_P(key),
                                 .cost = cost ? zval_get_double(cost) : 1,
                                 .flags = RATEMAP_OWNED};
    return Z_STR_P(policy);
}

static ZEND_METHOD(Limiter, checkAll)
{
    struct limiter *limiter = limiter_of(ZEND_THIS);
    zend_string *names[RATEMAP_REQUESTS_MAX];
    ratemap_request requests[RATEMAP_REQUESTS_MAX];
    ratemap_decision decision, each[RATEMAP_REQUESTS_MAX];
    size_t count = 0;
    HashTable *limits;
    zval *limit;

    ZEND_PARSE_PARAMETERS_START(1, 1)
        Z_PARAM_ARRAY_HT(limits)
    ZEND_PARSE_PARAMETERS_END();

    if (!zend_hash_num_elements(limits) || zend_hash_num_elements(limits) > RATEMAP_REQUESTS_MAX) {
        zend_argument_value_error(1, "must have 1 to %d limits", RATEMAP_REQUESTS_MAX);
        RETURN_THROWS();
    }
    ZEND_HASH_FOREACH_VAL (limits, limit) {
        names[count] = parse_limit(limit, &requests[count]);
        if (!names[count++]) {
            zend_argument_type_error(1, "must contain only [string $policy, string $key] and "
                                        "[string $policy, string $key, float $cost]");
            RETURN_THROWS();
        }
    }
    ZEND_HASH_FOREACH_END();

    if (!limiter_prepare(limiter))
        RETURN_THROWS();
    for (size_t i = 0; i < count; i++) {
        if (!(requests[i].policy = limiter_find(limiter, names[i])))
            RETURN_THROWS();
    }

    int status = ratemap_check_all(requests, count, &decision, each);
    if (limiter_succeeded(limiter, decision.policy, status))
        decision_create(return_value, limiter, &decision, permits_hold(limiter, each, count));
}

/* Accepts a string, so that a cost can come straight from the client. A cast would turn invalid
 * text into 0 and make the request free. Here it becomes NaN, which the library rejects. */
static bool parse_cost(zval *argument, uint32_t position, double *cost)
{
    bool is_null;

    if (Z_TYPE_P(argument) == IS_STRING) {
        bool is_number =
            is_numeric_string(Z_STRVAL_P(argument), Z_STRLEN_P(argument), NULL, NULL, false);

        *cost = is_number ? zval_get_double(argument) : NAN;
        return true;
    }
    if (Z_TYPE_P(argument) > IS_TRUE &&
        zend_parse_arg_double(argument, cost, &is_null, false, position))
        return true;
    zend_argument_type_error(position, "must be of type string|float, %s given",
                             zend_zval_type_name(argument));
    return false;
}

/* checkRequest() only reports the result. guard() also enforces it. */
static void call_on_request(INTERNAL_FUNCTION_PARAMETERS, bool enforce)
{
    zend_string *policy = NULL, *key = NULL;
    zval *cost = NULL;

    ZEND_PARSE_PARAMETERS_START(0, 3)
        Z_PARAM_OPTIONAL
        Z_PARAM_STR_OR_NULL(policy)
        Z_PARAM_STR_OR_NULL(key)
        Z_PARAM_ZVAL(cost)
    ZEND_PARSE_PARAMETERS_END();

    ratemap_worker_rule rule = {.policy = text_of(policy), .key = text_of(key), .cost = 1};
    if (cost && !parse_cost(cost, 3, &rule.cost))
        RETURN_THROWS();
    if (!policy && (key || rule.cost != 1)) {
        zend_argument_value_error(1, "must be given with a key or a cost; routes set their own");
        RETURN_THROWS();
    }

    struct limiter *limiter = limiter_of(ZEND_THIS);
    if (enforce && limiter->given.headers) {
        zend_throw_error(NULL, "guard() cannot respond to a request from forRequest(); call "
                               "checkRequest() and send the response yourself");
        RETURN_THROWS();
    }
    guard_request(limiter, policy ? &rule : NULL, enforce, return_value);
}

static ZEND_METHOD(Limiter, checkRequest)
{
    call_on_request(INTERNAL_FUNCTION_PARAM_PASSTHRU, false);
}

static ZEND_METHOD(Limiter, guard)
{
    call_on_request(INTERNAL_FUNCTION_PARAM_PASSTHRU, true);
}

static ZEND_METHOD(Limiter, requestKey)
{
    struct limiter *limiter = limiter_of(ZEND_THIS);
    struct request request;
    zend_string *value = NULL;
    char key[RATEMAP_KEY_MAX];

    ZEND_PARSE_PARAMETERS_START(0, 1)
        Z_PARAM_OPTIONAL
        Z_PARAM_STR_OR_NULL(value)
    ZEND_PARSE_PARAMETERS_END();

    if (!limiter_prepare(limiter))
        RETURN_THROWS();
    if (!request_open(&request, &limiter->given) && text_of(value).length == 0) {
        error_throw(&(ratemap_error){
            RATEMAP_ERR_KEY, "there is no HTTP request to take an address from; pass a value"});
        RETURN_THROWS();
    }

    int length = ratemap_http_key(limiter->ref->map, &request.http, text_of(value), key);
    request_close(&request);
    if (limiter_succeeded(limiter, NULL, length))
        RETURN_STRINGL(key, (size_t)length);
}

/* clang-format off */
static const zend_function_entry methods[] = {
    ZEND_ME(Limiter, __construct, construct_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, forRequest, for_request_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, reportResponse, report_response_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, endRequest, end_request_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, guard, request_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, checkRequest, request_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, refusal, refusal_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, requestKey, request_key_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, check, key_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, checkAll, all_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, peek, key_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, charge, key_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, refund, key_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, reset, reset_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, override, override_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, importOverrides, import_overrides_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, clearOverride, clear_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, overrides, records_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, grant, grant_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, clearCredit, clear_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, credits, records_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, ban, ban_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, importBans, import_bans_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, unban, unban_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, bans, records_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, allow, allow_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, clearAllowed, clear_allowed_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, allowedNetworks, allowed_networks_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, usage, usage_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, show, show_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, denials, denials_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, explain, explain_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, addressKey, address_key_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, save, save_arginfo, ZEND_ACC_PUBLIC)
    ZEND_FE_END
};
/* clang-format on */

void limiter_register_class(void)
{
    zend_class_entry entry;

    INIT_NS_CLASS_ENTRY(entry, "Ratemap", "Limiter", methods);
    zend_class_entry *registered = zend_register_internal_class(&entry);
    registered->ce_flags |=
        ZEND_ACC_FINAL | ZEND_ACC_NO_DYNAMIC_PROPERTIES | ZEND_ACC_NOT_SERIALIZABLE;
    registered->create_object = create_object;

    handlers = std_object_handlers;
    handlers.offset = offsetof(struct limiter, object);
    handlers.free_obj = free_object;
    handlers.clone_obj = NULL;
    handlers.compare = zend_objects_not_comparable;
}
