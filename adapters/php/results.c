/* The classes Record, KeyUsage, Denial, Refusal and Explanation, which only hold properties. */
#include "php_ratemap.h"

#include <math.h>

#define OPTIONAL_FLOAT  (MAY_BE_DOUBLE | MAY_BE_NULL)
#define OPTIONAL_STRING (MAY_BE_STRING | MAY_BE_NULL)

static const struct property_spec record_properties[] = {
    {"policy", OPTIONAL_STRING}, {"key", MAY_BE_STRING},           {"isDigest", MAY_BE_BOOL},
    {"cluster", MAY_BE_BOOL},    {"expiresAfter", OPTIONAL_FLOAT}, {"limit", OPTIONAL_STRING},
    {"burst", MAY_BE_DOUBLE},    {"amount", MAY_BE_DOUBLE},        {"reason", MAY_BE_STRING},
    {"step", MAY_BE_LONG},       {"weight", MAY_BE_LONG},          {0},
};

static const struct property_spec usage_properties[] = {
    {"limit", OPTIONAL_FLOAT},     {"used", MAY_BE_DOUBLE},
    {"remaining", OPTIONAL_FLOAT}, {"resetAt", OPTIONAL_FLOAT},
    {"override", OPTIONAL_STRING}, {"overrideExpiresAfter", OPTIONAL_FLOAT},
    {"credit", MAY_BE_DOUBLE},     {"creditExpiresAfter", OPTIONAL_FLOAT},
    {"banned", MAY_BE_BOOL},       {"banExpiresAfter", OPTIONAL_FLOAT},
    {"banReason", MAY_BE_STRING},  {0},
};

static const struct property_spec denial_properties[] = {
    {"policy", OPTIONAL_STRING}, {"key", MAY_BE_STRING},
    {"isDigest", MAY_BE_BOOL},   {"reason", MAY_BE_STRING},
    {"first", MAY_BE_DOUBLE},    {"last", MAY_BE_DOUBLE},
    {"count", MAY_BE_LONG},      {0},
};

static const struct property_spec refusal_properties[] = {
    {"status", MAY_BE_LONG},
    {"headers", MAY_BE_ARRAY},
    {"body", MAY_BE_STRING},
    {0},
};

static const struct property_spec explanation_properties[] = {
    {"route", OPTIONAL_STRING}, {"decision", MAY_BE_OBJECT | MAY_BE_NULL},
    {"each", MAY_BE_ARRAY},     {"keys", MAY_BE_ARRAY},
    {"routes", MAY_BE_ARRAY},   {0},
};

static zend_class_entry *record_class, *usage_class, *denial_class;
static zend_class_entry *refusal_class, *explanation_class;

static zend_string *interned(const char *text)
{
    return zend_string_init_interned(text, strlen(text), true);
}

zend_class_entry *readonly_class_register(const char *name, const zend_function_entry *methods,
                                          const struct property_spec *properties)
{
    zend_class_entry entry;
    zval undefined;

    INIT_CLASS_ENTRY_EX(entry, name, strlen(name), methods);
    zend_class_entry *registered = zend_register_internal_class(&entry);
    registered->ce_flags |=
        ZEND_ACC_FINAL | ZEND_ACC_READONLY_CLASS | ZEND_ACC_NO_DYNAMIC_PROPERTIES;

    ZVAL_UNDEF(&undefined);
    for (const struct property_spec *each = properties; each->name; each++) {
        zend_type type = ZEND_TYPE_INIT_MASK(each->type);

        if (each->type & MAY_BE_OBJECT)
            type = (zend_type)ZEND_TYPE_INIT_CLASS(interned("Ratemap\\Decision"), 0, MAY_BE_NULL);
        zend_declare_typed_property(registered, interned(each->name), &undefined,
                                    ZEND_ACC_PUBLIC | ZEND_ACC_READONLY, NULL, type);
    }
    return registered;
}

void results_register_classes(void)
{
    record_class = readonly_class_register("Ratemap\\Record", NULL, record_properties);
    usage_class = readonly_class_register("Ratemap\\KeyUsage", NULL, usage_properties);
    denial_class = readonly_class_register("Ratemap\\Denial", NULL, denial_properties);
    refusal_class = readonly_class_register("Ratemap\\Refusal", NULL, refusal_properties);
    explanation_class =
        readonly_class_register("Ratemap\\Explanation", NULL, explanation_properties);
}

/* The functions below fill in an object's properties in the order of their table. `at` is the next
 * property's slot. */

static zval *create(zval *result, zend_class_entry *entry)
{
    object_init_ex(result, entry);
    for (int i = 0; i < entry->default_properties_count; i++) {
        ZVAL_NULL(OBJ_PROP_NUM(Z_OBJ_P(result), i));
        Z_PROP_FLAG_P(OBJ_PROP_NUM(Z_OBJ_P(result), i)) = 0;
    }
    return OBJ_PROP_NUM(Z_OBJ_P(result), 0);
}

static void set_string(zval *slot, const char *text)
{
    if (text)
        ZVAL_STRING(slot, text);
}

static void set_text(zval *slot, ratemap_text text)
{
    ZVAL_STRINGL(slot, text.start, text.length);
}

static void set_bool(zval *slot, bool value)
{
    ZVAL_BOOL(slot, value);
}

/* Infinity becomes null, which json_encode() accepts. */
static void set_number(zval *slot, double value)
{
    if (isfinite(value))
        ZVAL_DOUBLE(slot, value);
}

static void set_seconds(zval *slot, int64_t ns)
{
    if (ns != 0 && ns != RATEMAP_NEVER)
        ZVAL_DOUBLE(slot, (double)ns / 1e9);
}

void record_create(zval *result, const ratemap_record *record)
{
    zval *at = create(result, record_class);

    set_string(at++, ratemap_policy_name(record->policy));
    set_text(at++, record->key);
    set_bool(at++, record->flags & RATEMAP_RECORD_DIGEST);
    set_bool(at++, record->flags & RATEMAP_RECORD_CLUSTER);
    set_seconds(at++, record->duration_ns);
    set_string(at++, record->flags & RATEMAP_RECORD_UNLIMITED ? "unlimited" : record->limit);
    set_number(at++, record->burst);
    set_number(at++, record->amount);
    set_string(at++, record->reason);
    ZVAL_LONG(at, (zend_long)record->step);
    ZVAL_LONG(at + 1, (zend_long)record->weight);
}

void usage_create(zval *result, const ratemap_key_info *info)
{
    zval *at = create(result, usage_class);

    set_number(at++, info->decision.limit);
    set_number(at++, info->used);
    set_number(at++, info->decision.remaining);
    set_seconds(at++, info->next_reset_ns);
    set_string(at++, info->override[0] ? info->override : NULL);
    set_seconds(at++, info->override_left_ns);
    set_number(at++, info->credit);
    set_seconds(at++, info->credit_left_ns);
    set_bool(at++, info->ban_left_ns != 0);
    set_seconds(at++, info->ban_left_ns);
    set_string(at, info->ban_reason);
}

void denial_create(zval *result, const ratemap_denial *denial)
{
    zval *at = create(result, denial_class);

    set_string(at++, denial->policy);
    set_text(at++, denial->key);
    set_bool(at++, denial->is_digest);
    set_string(at++, ratemap_reason_name(denial->reason));
    set_number(at++, (double)denial->first_ns / 1e9);
    set_number(at++, (double)denial->last_ns / 1e9);
    ZVAL_LONG(at, (zend_long)denial->count);
}

static void add_headers(zval *array, const ratemap_header *headers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_assoc_string(array, headers[i].name, headers[i].value);
}

void refusal_create(zval *result, const struct refusal *refusal, const ratemap_decision *cause)
{
    zval *status = create(result, refusal_class), *headers = status + 1, *body = status + 2;
    const ratemap_refusal *content = &refusal->content;
    ratemap_header limits[RATEMAP_HEADERS_MAX];

    ZVAL_LONG(status, refusal->status);
    array_init(headers);
    add_assoc_string(headers, "Content-Type", content->content_type);
    add_headers(headers, limits, ratemap_headers(cause, limits, RATEMAP_HEADERS_MAX));
    add_headers(headers, content->headers, content->header_count);
    set_string(body, content->body);
}

void explanation_create(zval *result, struct limiter *limiter, const ratemap_match *match,
                        const ratemap_decision *decision, const ratemap_decision *each)
{
    zval *route = create(result, explanation_class), *verdict = route + 1;
    zval *parts = route + 2, *keys = route + 3, *routes = route + 4, part;

    set_string(route, ratemap_route_name(match->route));
    if (match->count > 0)
        decision_create(verdict, limiter, decision, 0);
    array_init(parts);
    array_init(keys);
    array_init(routes);
    for (size_t i = 0; i < match->count; i++) {
        decision_create(&part, limiter, &each[i], 0);
        add_next_index_zval(parts, &part);
        add_next_index_stringl(keys, match->requests[i].key, match->requests[i].key_len);
        ZVAL_NULL(&part);
        set_string(&part, ratemap_route_name(ratemap_request_route(&match->requests[i])));
        add_next_index_zval(routes, &part);
    }
}
