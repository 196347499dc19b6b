/* The class Ratemap\Decision. */
#include "php_ratemap.h"

struct decision {
    ratemap_decision value;
    ratemap_worker_ref *ref; /* keeps `value.policy` valid */
    uint64_t permit_set_id;
    zend_object *limiter; /* keeps the permits of a limiter from forRequest(); or NULL */
    zend_object object;
};

enum property {
    POLICY,
    ALLOWED,
    REASON,
    LIMIT,
    REMAINING,
    DEBT,
    RETRY_AFTER,
    RESET_AFTER,
    DELAY,
    REFUNDED
};

static const struct property_spec properties[] = {
    [POLICY] = {"policy", MAY_BE_STRING},
    [ALLOWED] = {"allowed", MAY_BE_BOOL},
    [REASON] = {"reason", MAY_BE_STRING},
    [LIMIT] = {"limit", MAY_BE_DOUBLE},
    [REMAINING] = {"remaining", MAY_BE_DOUBLE},
    [DEBT] = {"debt", MAY_BE_DOUBLE},
    [RETRY_AFTER] = {"retryAfter", MAY_BE_DOUBLE | MAY_BE_NULL},
    [RESET_AFTER] = {"resetAfter", MAY_BE_DOUBLE},
    [DELAY] = {"delay", MAY_BE_DOUBLE},
    [REFUNDED] = {"refunded", MAY_BE_DOUBLE},
    {0},
};

static zend_class_entry *decision_class;
static zend_object_handlers handlers;

static struct decision *from_object(zend_object *object)
{
    return (struct decision *)((char *)object - offsetof(struct decision, object));
}

static zend_object *create_object(zend_class_entry *entry)
{
    struct decision *decision = zend_object_alloc(sizeof *decision, entry);

    zend_object_std_init(&decision->object, entry);
    object_properties_init(&decision->object, entry);
    decision->object.handlers = &handlers;
    return &decision->object;
}

static void free_object(zend_object *object)
{
    if (from_object(object)->limiter)
        OBJ_RELEASE(from_object(object)->limiter);
    ratemap_worker_ref_release(from_object(object)->ref);
    zend_object_std_dtor(object);
}

/* Marks a readonly property as initialized, and returns its slot. */
static zval *initialize(zend_object *object, enum property property)
{
    zval *slot = OBJ_PROP_NUM(object, property);

    Z_PROP_FLAG_P(slot) = 0;
    return slot;
}

void decision_create(zval *result, struct limiter *limiter, const ratemap_decision *value,
                     uint64_t permit_set_id)
{
    zend_object *object = create_object(decision_class);

    from_object(object)->value = *value;
    from_object(object)->ref = ratemap_worker_ref_retain(limiter->ref);
    from_object(object)->permit_set_id = permit_set_id;
    if (permit_set_id && limiter->given.headers) {
        from_object(object)->limiter = &limiter->object;
        GC_ADDREF(&limiter->object);
    }

    ZVAL_STRING(initialize(object, POLICY), ratemap_policy_name(value->policy));
    ZVAL_BOOL(initialize(object, ALLOWED), value->allowed);
    ZVAL_STRING(initialize(object, REASON), ratemap_reason_name(value->reason));
    ZVAL_DOUBLE(initialize(object, LIMIT), value->limit);
    ZVAL_DOUBLE(initialize(object, REMAINING), value->remaining);
    ZVAL_DOUBLE(initialize(object, DEBT), value->debt);
    if (value->retry_after_ns == RATEMAP_NEVER)
        ZVAL_NULL(initialize(object, RETRY_AFTER));
    else
        ZVAL_DOUBLE(initialize(object, RETRY_AFTER), (double)value->retry_after_ns / 1e9);
    ZVAL_DOUBLE(initialize(object, RESET_AFTER), (double)value->reset_after_ns / 1e9);
    ZVAL_DOUBLE(initialize(object, DELAY), (double)value->delay_ns / 1e9);
    ZVAL_OBJ(result, object);
}

/* Other decisions leave the property unset, so json_encode() omits it. */
void decision_set_refunded(zend_object *object, double refunded)
{
    ZVAL_DOUBLE(initialize(object, REFUNDED), refunded);
}

const ratemap_decision *decision_value(zend_object *object)
{
    return object->ce == decision_class ? &from_object(object)->value : NULL;
}

const ratemap_decision *decision_wait(zend_object *object)
{
    ratemap_decision *value = &from_object(object)->value;

    ratemap_decision_wait(value);
    value->delay_ns = 0;
    return value;
}

static ZEND_METHOD(Decision, __construct)
{
    ZEND_PARSE_PARAMETERS_NONE();
    zend_throw_error(NULL, "Only a Ratemap\\Limiter can create a Ratemap\\Decision");
    RETURN_THROWS();
}

static zend_string *append(zend_string *list, ratemap_text item, const char *separator)
{
    zend_string *longer = zend_string_concat3(ZSTR_VAL(list), ZSTR_LEN(list), item.start,
                                              item.length, separator, strlen(separator));

    zend_string_release_ex(list, false);
    return longer;
}

/* The result replaces the response's lines of that name, so a list starts with their items.
 * smart_str is avoided, because it needs different symbols in different patch releases of PHP. */
static zend_string *append_to_lines(HashTable *lines, const ratemap_header *header)
{
    zend_string *list = ZSTR_EMPTY_ALLOC();
    ratemap_text line;

    for (size_t cursor = 0; header_lines_next(lines, header->name, &cursor, &line);)
        list = append(list, line, ", ");
    return append(list, (ratemap_text){header->value, strlen(header->value)}, "");
}

static ZEND_METHOD(Decision, headers)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    ratemap_header_action actions[RATEMAP_HEADERS_MAX];
    HashTable *existing = NULL, *lines = NULL;

    ZEND_PARSE_PARAMETERS_START(0, 1)
        Z_PARAM_OPTIONAL
        Z_PARAM_ARRAY_HT(existing)
    ZEND_PARSE_PARAMETERS_END();

    if (existing && !(lines = header_lines_create(existing, 1)))
        RETURN_THROWS();

    size_t count =
        ratemap_headers(&from_object(Z_OBJ_P(ZEND_THIS))->value, headers, RATEMAP_HEADERS_MAX);
    ratemap_merge_headers(headers, count, lines ? header_lines_next : NULL, lines, actions);
    array_init(return_value);
    for (size_t i = 0; i < count; i++) {
        if (actions[i] == RATEMAP_HEADER_ADD && lines)
            add_assoc_str(return_value, headers[i].name, append_to_lines(lines, &headers[i]));
        else if (actions[i] != RATEMAP_HEADER_SKIP)
            add_assoc_string(return_value, headers[i].name, headers[i].value);
    }
    if (lines)
        zend_array_destroy(lines);
}

static ZEND_METHOD(Decision, wait)
{
    ZEND_PARSE_PARAMETERS_NONE();
    decision_wait(Z_OBJ_P(ZEND_THIS));
    RETURN_NULL();
}

static ZEND_METHOD(Decision, release)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_BOOL(permits_release(from_object(Z_OBJ_P(ZEND_THIS))->permit_set_id));
}

static ZEND_METHOD(Decision, renew)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_BOOL(permits_renew(from_object(Z_OBJ_P(ZEND_THIS))->permit_set_id));
}

/* clang-format off */
ZEND_BEGIN_ARG_INFO_EX(construct_arginfo, 0, 0, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(headers_arginfo, 0, 0, IS_ARRAY, 0)
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, existing, IS_ARRAY, 0, "[]")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(wait_arginfo, 0, 0, IS_VOID, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(permit_arginfo, 0, 0, _IS_BOOL, 0)
ZEND_END_ARG_INFO()

static const zend_function_entry methods[] = {
    ZEND_ME(Decision, __construct, construct_arginfo, ZEND_ACC_PRIVATE)
    ZEND_ME(Decision, headers, headers_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Decision, wait, wait_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Decision, release, permit_arginfo, ZEND_ACC_PUBLIC)
    ZEND_ME(Decision, renew, permit_arginfo, ZEND_ACC_PUBLIC)
    ZEND_FE_END
};
/* clang-format on */

void decision_register_class(void)
{
    decision_class = readonly_class_register("Ratemap\\Decision", methods, properties);
    decision_class->ce_flags |= ZEND_ACC_NOT_SERIALIZABLE;
    decision_class->create_object = create_object;

    handlers = std_object_handlers;
    handlers.offset = offsetof(struct decision, object);
    handlers.free_obj = free_object;
    handlers.clone_obj = NULL;
}
