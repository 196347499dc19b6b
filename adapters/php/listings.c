/* The methods of Ratemap\Limiter that describe records, denials, keys and requests. */
#include "php_ratemap.h"

struct listing {
    zval *array;
    bool has_bailed_out;
};

/* A bailout must not pass through the library (A), so it is caught here and repeated later. */
static void append(struct listing *listing, const ratemap_record *record,
                   const ratemap_denial *denial)
{
    if (listing->has_bailed_out)
        return;
    zend_try
    {
        zval item;

        if (record)
            record_create(&item, record);
        else
            denial_create(&item, denial);
        add_next_index_zval(listing->array, &item);
    }
    zend_catch
    {
        listing->has_bailed_out = true;
    }
    zend_end_try();
}

static void add_record(const ratemap_record *record, void *listing)
{
    append(listing, record, NULL);
}

static void add_denial(const ratemap_denial *denial, void *listing)
{
    append(listing, NULL, denial);
}

/* A `type` of 0 selects denials. */
static void list(INTERNAL_FUNCTION_PARAMETERS, ratemap_record_type type)
{
    struct limiter *limiter = limiter_of(ZEND_THIS);
    const char *format = type == RATEMAP_RECORD_ALLOW ? "" : type ? "|S!S!" : "|S!S!d";
    zend_string *policy = NULL, *key = NULL;
    double since = 0;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), format, &policy, &key, &since) == FAILURE)
        RETURN_THROWS();
    if (!(since >= 0 && since <= SECONDS_MAX)) {
        zend_argument_value_error(3, "must be a Unix time from 0 to 9e9");
        RETURN_THROWS();
    }

    ratemap_query query = {sizeof query, NULL, key ? text_of(key) : (ratemap_text){0}, type,
                           (int64_t)(since * 1e9)};
    if (!limiter_prepare(limiter) || (policy && !(query.policy = limiter_find(limiter, policy))))
        RETURN_THROWS();
    array_init(return_value);

    struct listing listing = {return_value, false};
    int status = type ? ratemap_record_list(limiter->ref->map, &query, add_record, &listing)
                      : ratemap_denial_list(limiter->ref->map, &query, add_denial, &listing);
    if (listing.has_bailed_out)
        zend_bailout();
    limiter_succeeded(limiter, query.policy, status);
}

#define DEFINE_LISTING_METHOD(name, type)                                                          \
    ZEND_METHOD(Limiter, name)                                                                     \
    {                                                                                              \
        list(INTERNAL_FUNCTION_PARAM_PASSTHRU, type);                                              \
    }

DEFINE_LISTING_METHOD(overrides, RATEMAP_RECORD_OVERRIDE)
DEFINE_LISTING_METHOD(credits, RATEMAP_RECORD_CREDIT)
DEFINE_LISTING_METHOD(bans, RATEMAP_RECORD_BAN)
DEFINE_LISTING_METHOD(allowedNetworks, RATEMAP_RECORD_ALLOW)
DEFINE_LISTING_METHOD(denials, 0)

/* Throws an exception if it returns false. */
static bool read_usage(struct limiter *limiter, ratemap_policy *policy, const zend_string *key,
                       zval *result)
{
    ratemap_key_info info = {.size = sizeof info};
    int status = ratemap_key_describe(policy, ZSTR_VAL(key), ZSTR_LEN(key), &info);

    if (status >= 0)
        usage_create(result, &info);
    return limiter_succeeded(limiter, policy, status);
}

ZEND_METHOD(Limiter, usage)
{
    struct limiter *limiter = limiter_of(ZEND_THIS);
    zend_string *name, *key;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "SS", &name, &key) == FAILURE)
        RETURN_THROWS();

    ratemap_policy *policy = limiter_prepare(limiter) ? limiter_find(limiter, name) : NULL;
    if (policy)
        read_usage(limiter, policy, key, return_value);
}

ZEND_METHOD(Limiter, show)
{
    struct limiter *limiter = limiter_of(ZEND_THIS);
    ratemap_policy *policy;
    zend_string *key;
    zval usage;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "S", &key) == FAILURE || !limiter_prepare(limiter) ||
        !limiter_succeeded(limiter, NULL, ratemap_health(limiter->ref->map, NULL)))
        RETURN_THROWS();
    array_init(return_value);
    for (size_t i = 0; (policy = ratemap_policy_at(limiter->ref->map, i)); i++) {
        if (!read_usage(limiter, policy, key, &usage))
            RETURN_THROWS();
        add_assoc_zval(return_value, ratemap_policy_name(policy), &usage);
    }
}

static void explain(struct limiter *limiter, const struct given_request *given, zval *result)
{
    ratemap_decision decision = {0}, each[RATEMAP_ROUTE_POLICIES_MAX];
    struct request request;
    ratemap_match match;

    request_open(&request, given);

    int status = ratemap_route_match(limiter->ref->map, &request.http, &match);
    request_close(&request);
    if (status >= 0)
        status = ratemap_route_peek(&match, &decision, each);
    if (limiter_succeeded(limiter, decision.policy, status))
        explanation_create(result, limiter, &match, &decision, each);
}

ZEND_METHOD(Limiter, explain)
{
    struct limiter *limiter = limiter_of(ZEND_THIS);
    HashTable *headers = (HashTable *)&zend_empty_array;
    struct given_request given = {0};

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "SSS|hS!", &given.method, &given.target,
                              &given.address, &headers, &given.body) == FAILURE ||
        !limiter_prepare(limiter) || !(given.headers = header_lines_create(headers, 4)))
        RETURN_THROWS();
    explain(limiter, &given, return_value);
    zend_array_destroy(given.headers);
}

ZEND_METHOD(Limiter, addressKey)
{
    struct limiter *limiter = limiter_of(ZEND_THIS);
    char key[RATEMAP_ADDRESS_KEY_SIZE];
    zend_string *address;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "S", &address) == FAILURE ||
        !limiter_prepare(limiter))
        RETURN_THROWS();
    if (ratemap_address_text_key(limiter->ref->map, text_of(address), key) >= 0)
        RETURN_STRING(key);
    error_throw_input(&(ratemap_error){RATEMAP_ERR_ARGUMENT, "the address is not an IP address"});
}
