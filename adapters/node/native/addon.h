/* Declarations that the addon's files share. lib/native.js lists the functions' arguments. A
 * function that returns NULL or false has thrown an exception. */
#pragma once

#include <node_api.h>
#include <ratemap.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Only the JavaScript thread that created it uses it. Each worker thread has its own. */
struct limiter {
    ratemap_worker *worker; /* NULL once it is closed */
    ratemap_log_queue *queue;
    napi_ref log, result_class;
    size_t references;
};

/* Keeps a limiter's worker and maps alive, even after close(). */
struct limiter_use {
    struct limiter *limiter;
    ratemap_worker *worker;
};

typedef napi_value function(napi_env env, napi_callback_info info);

/* worker.c */
function worker_open, worker_close;
struct limiter *limiter_from(napi_env env, napi_value handle);
struct limiter_use limiter_retain(struct limiter *limiter);
void limiter_release(napi_env env, struct limiter_use use);
bool limiter_flush_log(napi_env env, const struct limiter *limiter);

/* check.c. result_new takes the fields of a Result that precede the decision's. */
function check_begin, check_poll, check_respond, check_renew, check_end;
enum { HANDLE, WAIT_MS, IS_PENDING, NEEDS_RESPONSE, REFUSAL, ROUTE, CHECK_FIELDS };
napi_value result_new(napi_env env, const struct limiter *limiter, const napi_value *check_fields,
                      const ratemap_decision *decision);

/* calls.c and counter.c */
function call_on_key, counter_bind;

/* headers.c. A block holds each name and each value on a line of its own. */
function headers_merge;
ratemap_next_header next_in_block;
napi_value block_new(napi_env env, const ratemap_header *headers, size_t count);

/* values.c. `texts` is a list of copies, which starts as NULL. */
struct texts;
enum encoding { UTF8, LATIN1 };
bool read_text(napi_env env, napi_value value, const char *what, enum encoding encoding,
               struct texts **texts, ratemap_text *text);
void texts_free(struct texts *texts);
bool read_number(napi_env env, napi_value value, const char *what, double *number);
bool is_true(napi_env env, napi_value value);
bool is_absent(napi_env env, napi_value value);
napi_value undefined(napi_env env);
napi_value new_boolean(napi_env env, bool value);
napi_value new_number(napi_env env, double value);
napi_value new_string(napi_env env, const char *text); /* null for NULL */
napi_value new_error(napi_env env, int code, const char *message);
napi_value throw_error(napi_env env, int code, const char *message);
bool throw_type_error(napi_env env, const char *what, const char *expected);

/* Missing arguments are undefined. Returns the function's data. */
static inline void *read_arguments(napi_env env, napi_callback_info info, napi_value *values,
                                   size_t count)
{
    void *data = NULL;

    napi_get_cb_info(env, info, &count, values, NULL, &data);
    return data;
}
