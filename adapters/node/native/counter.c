/* A function for one operation on a table of counters. It takes only a key, and writes its result
 * to an array, because each argument or object costs about as much as the operation. */
#include <time.h>

#include "addon.h"

enum { VALUE, END_MS, RESULTS };

struct bound_counter {
    struct limiter_use use;
    struct texts *texts;
    ratemap_text table;
    ratemap_counter request;
    napi_ref array;
    double *results;
};

/* As Date.now() will give it. */
static double wall_ms_after(int64_t ns)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    int64_t ms = now.tv_sec * 1000 + (now.tv_nsec + ns) / 1000000;
    return (double)ms;
}

static napi_value count(napi_env env, napi_callback_info info)
{
    char key[RATEMAP_KEY_MAX + sizeof "\U00010000"]; /* so that a key that is cut is too long */
    napi_value argument;
    const struct bound_counter *bound = read_arguments(env, info, &argument, 1);
    ratemap_counter counter = bound->request;
    ratemap_policy *policy;
    ratemap_error error;
    size_t length;

    if (napi_get_value_string_utf8(env, argument, key, sizeof key, &length) != napi_ok) {
        throw_type_error(env, "the key", "a string or a number");
        return NULL;
    }

    /* The NUL stands for an empty key. */
    int status = ratemap_worker_find(bound->use.worker, NULL, bound->table, &policy, &error);
    if (status == RATEMAP_OK &&
        (status = ratemap_count(policy, key, length ? length : 1, &counter)) < 0)
        ratemap_worker_describe_error(bound->use.worker, NULL, policy, status, &error);
    if (!limiter_flush_log(env, bound->use.limiter))
        return NULL;
    if (status < 0)
        return throw_error(env, status, error.message);
    bound->results[VALUE] = (double)counter.value;
    bound->results[END_MS] = counter.left_ns > 0 ? wall_ms_after(counter.left_ns) : 0;
    return NULL;
}

static void finalize(napi_env env, void *data, void *hint)
{
    struct bound_counter *bound = data;

    (void)hint;
    napi_delete_reference(env, bound->array);
    limiter_release(env, bound->use);
    texts_free(bound->texts);
    free(bound);
}

napi_value counter_bind(napi_env env, napi_callback_info info)
{
    enum { LIMITER, TABLE, ARRAY, ACTION, FLAGS, AMOUNT, TTL_NS, ARGUMENTS };
    struct bound_counter parts = {.request = {sizeof parts.request, .max = INT32_MAX}};
    napi_value values[ARGUMENTS], result = NULL;
    napi_typedarray_type type;
    size_t length = 0;

    read_arguments(env, info, values, ARGUMENTS);
    napi_get_value_uint32(env, values[ACTION], (uint32_t *)&parts.request.action);
    napi_get_value_uint32(env, values[FLAGS], &parts.request.flags);
    napi_get_value_int64(env, values[AMOUNT], &parts.request.amount);
    napi_get_value_int64(env, values[TTL_NS], &parts.request.ttl_ns);
    napi_get_typedarray_info(env, values[ARRAY], &type, &length, (void **)&parts.results, NULL,
                             NULL);
    if (length != RESULTS || type != napi_float64_array) {
        throw_type_error(env, "the array", "a Float64Array of two");
        return NULL;
    }

    struct limiter *limiter = limiter_from(env, values[LIMITER]);
    if (!limiter || !read_text(env, values[TABLE], "the table", UTF8, &parts.texts, &parts.table))
        return NULL;

    struct bound_counter *bound = malloc(sizeof *bound);
    if (!bound) {
        texts_free(parts.texts);
        return throw_error(env, RATEMAP_ERR_MEMORY, NULL);
    }
    *bound = parts;
    bound->use = limiter_retain(limiter);
    napi_create_reference(env, values[ARRAY], 1, &bound->array);
    napi_create_function(env, "count", NAPI_AUTO_LENGTH, count, bound, &result);
    napi_add_finalizer(env, result, bound, finalize, NULL, NULL);
    return result;
}
