#include "arguments.h"

#include <math.h>

/* Text is taken so that a cost can come straight from the client: what is no number must get a 400,
 * where a cast would make it free. The library refuses NaN. */
static bool read_cost(zval *argument, uint32_t position, double *cost)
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

bool arguments_read_question(zend_execute_data *execute_data, struct question *question)
{
    zval *cost = NULL;

    *question = (struct question){.cost = 1};
    ZEND_PARSE_PARAMETERS_START(0, 3)
        Z_PARAM_OPTIONAL
        Z_PARAM_STR_OR_NULL(question->policy)
        Z_PARAM_STR_OR_NULL(question->key)
        Z_PARAM_ZVAL(cost)
    ZEND_PARSE_PARAMETERS_END_EX(return false);

    if (cost && !read_cost(cost, 3, &question->cost))
        return false;
    if (!question->policy && (question->key || question->cost != 1)) {
        zend_argument_value_error(1, "must be given with a key or a cost; routes have their own");
        return false;
    }
    return true;
}

static bool read_limit(const zval *limit, struct question *question)
{
    if (Z_TYPE_P(limit) != IS_ARRAY)
        return false;

    zval *policy = zend_hash_index_find_deref(Z_ARRVAL_P(limit), 0);
    zval *key = zend_hash_index_find_deref(Z_ARRVAL_P(limit), 1);
    zval *cost = zend_hash_index_find_deref(Z_ARRVAL_P(limit), 2);
    if (!policy || Z_TYPE_P(policy) != IS_STRING || !key || Z_TYPE_P(key) != IS_STRING ||
        (cost && Z_TYPE_P(cost) != IS_LONG && Z_TYPE_P(cost) != IS_DOUBLE) ||
        zend_hash_num_elements(Z_ARRVAL_P(limit)) != (cost ? 3 : 2))
        return false;

    *question = (struct question){Z_STR_P(policy), Z_STR_P(key), cost ? zval_get_double(cost) : 1};
    return true;
}

bool arguments_read_limits(HashTable *limits, struct question *questions)
{
    uint32_t count = zend_hash_num_elements(limits);
    zval *limit;

    if (count < 1 || count > RATEMAP_REQUESTS_MAX) {
        zend_argument_value_error(1, "must have 1 to %d limits", RATEMAP_REQUESTS_MAX);
        return false;
    }
    ZEND_HASH_FOREACH_VAL (limits, limit) {
        ZVAL_DEREF(limit);
        if (!read_limit(limit, questions++)) {
            zend_argument_type_error(1, "must hold only [string $policy, string $key] and "
                                        "[string $policy, string $key, float $cost]");
            return false;
        }
    }
    ZEND_HASH_FOREACH_END();
    return true;
}
