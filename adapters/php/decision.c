#include "decision.h"

#include "../../tools/common/decision.h"
#include "permits.h"

struct decision {
    ratemap_decision value;
    struct shared_map *shared; /* keeps `value.policy` valid */
    uint64_t holder;
    zend_object object;
};

enum property { POLICY, ALLOWED, REASON, LIMIT, REMAINING, DEBT, RETRY_AFTER, RESET_AFTER, DELAY };

static const struct {
    const char *name;
    uint32_t type;
} properties[] = {
    [POLICY] = {"policy", MAY_BE_STRING},
    [ALLOWED] = {"allowed", MAY_BE_BOOL},
    [REASON] = {"reason", MAY_BE_STRING},
    [LIMIT] = {"limit", MAY_BE_DOUBLE},
    [REMAINING] = {"remaining", MAY_BE_DOUBLE},
    [DEBT] = {"debt", MAY_BE_DOUBLE},
    [RETRY_AFTER] = {"retryAfter", MAY_BE_DOUBLE | MAY_BE_NULL},
    [RESET_AFTER] = {"resetAfter", MAY_BE_DOUBLE},
    [DELAY] = {"delay", MAY_BE_DOUBLE},
};

static zend_class_entry *decision_class;
static zend_object_handlers handlers;

static struct decision *from_object(zend_object *object)
{
    return (struct decision *)((char *)object - offsetof(struct decision, object));
}

const ratemap_decision *decision_of(zend_object *object)
{
    return &from_object(object)->value;
}

static zend_object *create_decision(zend_class_entry *entry)
{
    struct decision *decision = zend_object_alloc(sizeof *decision, entry);

    zend_object_std_init(&decision->object, entry);
    object_properties_init(&decision->object, entry);
    decision->object.handlers = &handlers;
    return &decision->object;
}

static void free_decision(zend_object *object)
{
    maps_drop(from_object(object)->shared);
    zend_object_std_dtor(object);
}

static zval *initialize(zend_object *object, enum property property)
{
    zval *slot = OBJ_PROP_NUM(object, property);

    Z_PROP_FLAG_P(slot) = 0;
    return slot;
}

static double seconds(int64_t ns)
{
    return (double)ns / NS_PER_SECOND;
}

static void fill_properties(zend_object *object, const ratemap_decision *value)
{
    ZVAL_STRING(initialize(object, POLICY), ratemap_policy_name(value->policy));
    ZVAL_BOOL(initialize(object, ALLOWED), value->allowed);
    ZVAL_STRING(initialize(object, REASON), ratemap_reason_name(value->reason));
    ZVAL_DOUBLE(initialize(object, LIMIT), value->limit);
    ZVAL_DOUBLE(initialize(object, REMAINING), value->remaining);
    ZVAL_DOUBLE(initialize(object, DEBT), value->debt);
    if (value->retry_after_ns == RATEMAP_NEVER)
        ZVAL_NULL(initialize(object, RETRY_AFTER));
    else
        ZVAL_DOUBLE(initialize(object, RETRY_AFTER), seconds(value->retry_after_ns));
    ZVAL_DOUBLE(initialize(object, RESET_AFTER), seconds(value->reset_after_ns));
    ZVAL_DOUBLE(initialize(object, DELAY), seconds(value->delay_ns));
}

void decision_make(zval *object, struct shared_map *shared, const ratemap_decision *value,
                   const ratemap_decision *each, size_t count)
{
    uint64_t holder = permits_hold(shared, each, count); /* before anything can bail out (B) */
    struct decision *decision = from_object(create_decision(decision_class));

    decision->value = *value;
    decision->shared = maps_keep(shared);
    decision->holder = holder;
    fill_properties(&decision->object, value);
    ZVAL_OBJ(object, &decision->object);
}

void decision_wait(zend_object *object)
{
    ratemap_decision *value = &from_object(object)->value;

    pause_for(value->delay_ns);
    decision_age(value, value->delay_ns);
    value->delay_ns = 0;
}

static ZEND_METHOD(Decision, __construct)
{
    ZEND_PARSE_PARAMETERS_NONE();
    zend_throw_error(NULL, "Only a Ratemap\\Limiter can make a Ratemap\\Decision");
    RETURN_THROWS();
}

static ZEND_METHOD(Decision, headers)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];

    ZEND_PARSE_PARAMETERS_NONE();
    size_t count = ratemap_headers(decision_of(Z_OBJ_P(ZEND_THIS)), headers, RATEMAP_HEADERS_MAX);
    array_init(return_value);
    for (size_t i = 0; i < count; i++)
        add_assoc_string(return_value, headers[i].name, headers[i].value);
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
    RETURN_BOOL(permits_release(from_object(Z_OBJ_P(ZEND_THIS))->holder));
}

static ZEND_METHOD(Decision, renew)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_BOOL(permits_renew(from_object(Z_OBJ_P(ZEND_THIS))->holder));
}

/* clang-format off */
ZEND_BEGIN_ARG_INFO_EX(construct_signature, 0, 0, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(headers_signature, 0, 0, IS_ARRAY, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(wait_signature, 0, 0, IS_VOID, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(permit_signature, 0, 0, _IS_BOOL, 0)
ZEND_END_ARG_INFO()

static const zend_function_entry methods[] = {
    ZEND_ME(Decision, __construct, construct_signature, ZEND_ACC_PRIVATE)
    ZEND_ME(Decision, headers, headers_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Decision, wait, wait_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Decision, release, permit_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Decision, renew, permit_signature, ZEND_ACC_PUBLIC)
    ZEND_FE_END
};
/* clang-format on */

void decision_register_class(void)
{
    zend_class_entry entry;
    zval undefined;

    INIT_NS_CLASS_ENTRY(entry, "Ratemap", "Decision", methods);
    decision_class = zend_register_internal_class(&entry);
    decision_class->ce_flags |= ZEND_ACC_FINAL | ZEND_ACC_READONLY_CLASS |
                                ZEND_ACC_NO_DYNAMIC_PROPERTIES | ZEND_ACC_NOT_SERIALIZABLE;
    decision_class->create_object = create_decision;

    ZVAL_UNDEF(&undefined);
    for (size_t i = 0; i < sizeof properties / sizeof *properties; i++) {
        const char *name = properties[i].name;

        zend_declare_typed_property(decision_class,
                                    zend_string_init_interned(name, strlen(name), true), &undefined,
                                    ZEND_ACC_PUBLIC | ZEND_ACC_READONLY, NULL,
                                    (zend_type)ZEND_TYPE_INIT_MASK(properties[i].type));
    }

    handlers = std_object_handlers;
    handlers.offset = offsetof(struct decision, object);
    handlers.free_obj = free_decision;
    handlers.clone_obj = NULL;
}
