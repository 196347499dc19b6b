/* Opens and closes a limiter, and passes its log to JavaScript. */
#include "addon.h"

static void drop(napi_env env, struct limiter *limiter)
{
    if (--limiter->references > 0)
        return;
    ratemap_worker_close(limiter->worker);
    ratemap_log_queue_close(limiter->queue);
    napi_delete_reference(env, limiter->log);
    napi_delete_reference(env, limiter->result_class);
    free(limiter);
}

static void finalize(napi_env env, void *limiter, void *hint)
{
    (void)hint;
    drop(env, limiter);
}

struct limiter_use limiter_retain(struct limiter *limiter)
{
    limiter->references++;
    return (struct limiter_use){limiter, ratemap_worker_retain(limiter->worker)};
}

void limiter_release(napi_env env, struct limiter_use use)
{
    ratemap_worker_close(use.worker);
    drop(env, use.limiter);
}

struct limiter *limiter_from(napi_env env, napi_value handle)
{
    struct limiter *limiter = NULL;

    napi_get_value_external(env, handle, (void **)&limiter);
    if (limiter && limiter->worker)
        return limiter;
    napi_throw_error(env, "ERR_RATEMAP_CLOSED", "the limiter is closed");
    return NULL;
}

/* The log function may do anything, even close the limiter, so call this last. */
bool limiter_flush_log(napi_env env, const struct limiter *limiter)
{
    ratemap_log_line line;

    while (ratemap_log_queue_next(limiter->queue, &line)) {
        if (line.level == RATEMAP_LOG_INFO)
            continue;

        napi_value log = NULL, message = new_string(env, line.message);
        napi_get_reference_value(env, limiter->log, &log);
        if (napi_call_function(env, undefined(env), log, 1, &message, NULL) != napi_ok)
            return false;
    }
    return true;
}

static struct limiter *limiter_new(const char *config, uint64_t flags)
{
    struct limiter *limiter = calloc(1, sizeof *limiter);
    ratemap_worker_options options = {
        sizeof options, config, .flags = flags | RATEMAP_WORKER_SYNC_NOWAIT | RATEMAP_WORKER_RETRY};

    if (limiter && (limiter->queue = options.queue = ratemap_log_queue_create()) &&
        (limiter->worker = ratemap_worker_create(&options))) {
        limiter->references = 1;
        return limiter;
    }
    ratemap_log_queue_close(options.queue);
    free(limiter);
    return NULL;
}

/* A store is only validated, so that its region is created by the user that a server changes to. */
static void start(ratemap_worker *worker, const char *config, bool is_store, ratemap_error *error)
{
    ratemap_options options = {sizeof options, config, .flags = RATEMAP_OPEN_VALIDATE_ONLY};

    if (!is_store) {
        ratemap_worker_prepare(worker, RATEMAP_WORKER_NEEDS_OPEN, error);
        return;
    }
    ratemap_worker_stop(worker); /* it needs no syncer */
    ratemap_close(ratemap_open_with(&options, error));
}

napi_value worker_open(napi_env env, napi_callback_info info)
{
    enum { CONFIG, IS_STORE, LOGS_FAILURE, LOG, RESULT_CLASS, ARGUMENTS };
    napi_value values[ARGUMENTS], handle = NULL;
    struct texts *texts = NULL;
    ratemap_error error = {0};
    ratemap_text config;

    read_arguments(env, info, values, ARGUMENTS);
    if (!read_text(env, values[CONFIG], "the policy file", UTF8, &texts, &config))
        return NULL;

    bool is_store = is_true(env, values[IS_STORE]);
    struct limiter *limiter = limiter_new(config.start, is_store ? RATEMAP_WORKER_RECREATE : 0);
    if (limiter) {
        napi_create_reference(env, values[LOG], 1, &limiter->log);
        napi_create_reference(env, values[RESULT_CLASS], 1, &limiter->result_class);
        napi_create_external(env, limiter, finalize, NULL, &handle);
        start(limiter->worker, config.start, is_store,
              is_true(env, values[LOGS_FAILURE]) ? NULL : &error);
    }
    texts_free(texts);
    if (!limiter)
        return throw_error(env, RATEMAP_ERR_MEMORY, NULL);
    if (!limiter_flush_log(env, limiter))
        return NULL;
    return error.code < 0 ? throw_error(env, error.code, error.message) : handle;
}

napi_value worker_close(napi_env env, napi_callback_info info)
{
    struct limiter *limiter = NULL;
    napi_value handle;

    read_arguments(env, info, &handle, 1);
    napi_get_value_external(env, handle, (void **)&limiter);
    if (limiter && limiter->worker) {
        ratemap_worker_stop(limiter->worker);
        ratemap_worker_close(limiter->worker);
        limiter->worker = NULL;
        limiter_flush_log(env, limiter);
    }
    return NULL;
}
