#include "limiter.h"

#include "arguments.h"
#include "failure.h"
#include "guard.h"
#include "judge.h"
#include "limiter_arginfo.h"

static zend_object_handlers handlers;

static zend_object *create_limiter(zend_class_entry *entry)
{
    struct limiter *limiter = zend_object_alloc(sizeof *limiter, entry);

    zend_object_std_init(&limiter->object, entry);
    limiter->object.handlers = &handlers;
    return &limiter->object;
}

static void clear_limiter(struct limiter *limiter)
{
    if (limiter->file)
        zend_string_release(limiter->file);
    maps_drop(limiter->shared);
    limiter->file = NULL;
    limiter->shared = NULL;
}

static void free_limiter(zend_object *object)
{
    clear_limiter(limiter_of(object));
    zend_object_std_dtor(object);
}

/* Opens nothing, so that it is guard() that meets a failure, and can admit. */
static ZEND_METHOD(Limiter, __construct)
{
    struct limiter *limiter = limiter_of(Z_OBJ_P(ZEND_THIS));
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

static void decide(INTERNAL_FUNCTION_PARAMETERS, key_call *call)
{
    struct question question = {.cost = 1};
    ratemap_error error;

    ZEND_PARSE_PARAMETERS_START(2, 3)
        Z_PARAM_STR(question.policy)
        Z_PARAM_STR(question.key)
        Z_PARAM_OPTIONAL
        Z_PARAM_DOUBLE(question.cost)
    ZEND_PARSE_PARAMETERS_END();

    if (judge_key(limiter_of(Z_OBJ_P(ZEND_THIS)), &question, call, return_value, &error) < 0)
        failure_throw(&error);
}

static ZEND_METHOD(Limiter, check)
{
    decide(INTERNAL_FUNCTION_PARAM_PASSTHRU, ratemap_check);
}

static ZEND_METHOD(Limiter, peek)
{
    decide(INTERNAL_FUNCTION_PARAM_PASSTHRU, ratemap_peek);
}

static ZEND_METHOD(Limiter, charge)
{
    decide(INTERNAL_FUNCTION_PARAM_PASSTHRU, ratemap_charge);
}

static ZEND_METHOD(Limiter, refund)
{
    decide(INTERNAL_FUNCTION_PARAM_PASSTHRU, ratemap_refund);
}

static ZEND_METHOD(Limiter, reset)
{
    struct question question = {0};
    ratemap_error error;

    ZEND_PARSE_PARAMETERS_START(2, 2)
        Z_PARAM_STR(question.policy)
        Z_PARAM_STR(question.key)
    ZEND_PARSE_PARAMETERS_END();

    if (judge_reset(limiter_of(Z_OBJ_P(ZEND_THIS)), &question, &error) < 0)
        failure_throw(&error);
    RETURN_NULL();
}

static ZEND_METHOD(Limiter, checkAll)
{
    HashTable *limits;
    struct question questions[RATEMAP_REQUESTS_MAX];
    ratemap_error error;

    ZEND_PARSE_PARAMETERS_START(1, 1)
        Z_PARAM_ARRAY_HT(limits)
    ZEND_PARSE_PARAMETERS_END();

    if (arguments_read_limits(limits, questions) &&
        judge_all(limiter_of(Z_OBJ_P(ZEND_THIS)), questions, zend_hash_num_elements(limits),
                  return_value, &error) < 0)
        failure_throw(&error);
}

static ZEND_METHOD(Limiter, checkRequest)
{
    struct question question;
    ratemap_error error;

    if (arguments_read_question(execute_data, &question) &&
        judge_request(limiter_of(Z_OBJ_P(ZEND_THIS)), &question, return_value, &error) < 0)
        failure_throw(&error);
}

static ZEND_METHOD(Limiter, guard)
{
    struct question question;
    ratemap_error error;

    if (!arguments_read_question(execute_data, &question))
        RETURN_THROWS();
    if (judge_request(limiter_of(Z_OBJ_P(ZEND_THIS)), &question, return_value, &error) < 0)
        guard_fail(&error);
    else if (Z_TYPE_P(return_value) == IS_OBJECT)
        guard_enforce(Z_OBJ_P(return_value));
}

static ZEND_METHOD(Limiter, requestKey)
{
    zend_string *value = NULL;
    ratemap_error error;

    ZEND_PARSE_PARAMETERS_START(0, 1)
        Z_PARAM_OPTIONAL
        Z_PARAM_STR_OR_NULL(value)
    ZEND_PARSE_PARAMETERS_END();

    if (judge_request_key(limiter_of(Z_OBJ_P(ZEND_THIS)), value, return_value, &error) < 0)
        failure_throw(&error);
}

/* clang-format off */
static const zend_function_entry methods[] = {
    ZEND_ME(Limiter, __construct, construct_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, guard, request_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, checkRequest, request_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, requestKey, request_key_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, check, key_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, checkAll, all_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, peek, key_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, charge, key_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, refund, key_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Limiter, reset, reset_signature, ZEND_ACC_PUBLIC)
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
    registered->create_object = create_limiter;

    handlers = std_object_handlers;
    handlers.offset = offsetof(struct limiter, object);
    handlers.free_obj = free_limiter;
    handlers.clone_obj = NULL;
    handlers.compare = zend_objects_not_comparable;
}
