/* The methods of Ratemap\Limiter that change overrides, credits and bans, and save snapshots. */
#include "php_ratemap.h"

/* A method's arguments. With a `file`, each of its lines gives a record. */
struct change {
    ratemap_record record;
    zend_string *policy, *key, *file;
    bool is_cluster, clears;
};

/* Takes seconds, or text such as "7d". An argument that is null or omitted leaves the default. */
static bool parse_duration(zval *argument, uint32_t position, int64_t *duration_ns)
{
    ratemap_error error;

    if (!argument || Z_TYPE_P(argument) == IS_NULL)
        return true;
    if (Z_TYPE_P(argument) == IS_STRING) {
        if (ratemap_parse_duration(text_of(Z_STR_P(argument)), duration_ns, &error))
            return true;
        error_throw_input(&error);
        return false;
    }
    if (Z_TYPE_P(argument) != IS_LONG && Z_TYPE_P(argument) != IS_DOUBLE) {
        zend_argument_type_error(position, "must be of type string|float|null, %s given",
                                 zend_zval_type_name(argument));
        return false;
    }

    double seconds = zval_get_double(argument);
    if (!(seconds > 0 && seconds <= SECONDS_MAX)) {
        zend_argument_value_error(position, "must be above 0 seconds, and at most 9e9");
        return false;
    }
    *duration_ns = (int64_t)MAX(seconds * 1e9, 1);
    return true;
}

/* A script's relative path is not the process's in a threaded server. */
static bool resolve_path(const zend_string *file, char path[MAXPATHLEN])
{
    ratemap_error error;

    if (!expand_filepath(ZSTR_VAL(file), path)) {
        zend_value_error("the file must be a path of 1 to %d bytes", MAXPATHLEN - 1);
        return false;
    }
    if (php_check_open_basedir_ex(path, false) == 0)
        return true;
    error_set(&error, RATEMAP_ERR_PERMISSION, "%s is outside open_basedir", path);
    error_throw(&error);
    return false;
}

static void throw_if_failed(struct limiter *limiter, int result, const ratemap_error *error)
{
    if (result == RATEMAP_ERR_DESTROYED)
        limiter_succeeded(limiter, NULL, result); /* this also makes the worker reattach */
    else if (result < 0)
        error_throw_input(error);
}

/* Returns the library's count, or a negative number after it has thrown an exception. */
static int apply_change(zval *this, struct change change)
{
    struct limiter *limiter = limiter_of(this);
    ratemap_record *record = &change.record;
    char path[MAXPATHLEN];
    ratemap_error error;

    if ((change.file && !resolve_path(change.file, path)) || !limiter_prepare(limiter) ||
        (change.policy && !(record->policy = limiter_find(limiter, change.policy))))
        return -1;
    record->size = sizeof *record;
    record->key = text_of(change.key);
    record->flags = change.is_cluster ? RATEMAP_RECORD_CLUSTER : 0;

    ratemap *map = limiter->ref->map;
    int result = change.clears ? ratemap_record_clear(map, record, &error)
                 : change.file ? ratemap_record_import(map, record, path, &error)
                               : ratemap_record_set(map, record, &error);
    throw_if_failed(limiter, result, &error);
    return result;
}

/* In the calls below, "P" is a string without NUL bytes. */

ZEND_METHOD(Limiter, override)
{
    struct change change = {.record.type = RATEMAP_RECORD_OVERRIDE};
    zend_string *limit = NULL;
    zval *duration = NULL;
    zend_long weight = 0;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "SS|P!dzl", &change.policy, &change.key, &limit,
                              &change.record.burst, &duration, &weight) == FAILURE ||
        !parse_duration(duration, 5, &change.record.duration_ns))
        RETURN_THROWS();
    change.record.limit = limit ? ZSTR_VAL(limit) : NULL;
    change.record.weight = (uint64_t)weight;
    apply_change(ZEND_THIS, change);
}

ZEND_METHOD(Limiter, importOverrides)
{
    struct change change = {.record.type = RATEMAP_RECORD_OVERRIDE};
    zval *duration = NULL;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "SP|dz", &change.policy, &change.file,
                              &change.record.burst, &duration) == FAILURE ||
        !parse_duration(duration, 4, &change.record.duration_ns))
        RETURN_THROWS();
    RETURN_LONG(apply_change(ZEND_THIS, change));
}

ZEND_METHOD(Limiter, grant)
{
    struct change change = {.record.type = RATEMAP_RECORD_CREDIT};
    zval *duration = NULL;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "SSd|z", &change.policy, &change.key,
                              &change.record.amount, &duration) == FAILURE ||
        !parse_duration(duration, 4, &change.record.duration_ns))
        RETURN_THROWS();
    apply_change(ZEND_THIS, change);
}

static void add_bans(INTERNAL_FUNCTION_PARAMETERS, bool imports)
{
    struct change change = {.record.type = RATEMAP_RECORD_BAN};
    zend_string *reason = ZSTR_EMPTY_ALLOC();
    zval *duration = NULL;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), imports ? "P|S!zPb" : "S|S!zPb",
                              imports ? &change.file : &change.key, &change.policy, &duration,
                              &reason, &change.is_cluster) == FAILURE ||
        !parse_duration(duration, 3, &change.record.duration_ns))
        RETURN_THROWS();
    change.record.reason = ZSTR_VAL(reason);

    int count = apply_change(ZEND_THIS, change);
    if (imports)
        RETURN_LONG(count);
}

ZEND_METHOD(Limiter, ban)
{
    add_bans(INTERNAL_FUNCTION_PARAM_PASSTHRU, false);
}

ZEND_METHOD(Limiter, importBans)
{
    add_bans(INTERNAL_FUNCTION_PARAM_PASSTHRU, true);
}

ZEND_METHOD(Limiter, allow)
{
    struct change change = {.record.type = RATEMAP_RECORD_ALLOW};
    zend_string *reason = ZSTR_EMPTY_ALLOC();
    zval *duration = NULL;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "S|zPb", &change.key, &duration, &reason,
                              &change.is_cluster) == FAILURE ||
        !parse_duration(duration, 2, &change.record.duration_ns))
        RETURN_THROWS();
    change.record.reason = ZSTR_VAL(reason);
    apply_change(ZEND_THIS, change);
}

static void clear_record(INTERNAL_FUNCTION_PARAMETERS, ratemap_record_type type)
{
    struct change change = {.record.type = type, .clears = true};
    uint32_t count = ZEND_NUM_ARGS();
    zend_result parsed = type == RATEMAP_RECORD_ALLOW
                             ? zend_parse_parameters(count, "S", &change.key)
                         : type == RATEMAP_RECORD_BAN
                             ? zend_parse_parameters(count, "S|S!", &change.key, &change.policy)
                             : zend_parse_parameters(count, "SS", &change.policy, &change.key);

    if (parsed == FAILURE)
        RETURN_THROWS();
    RETURN_BOOL(apply_change(ZEND_THIS, change) > 0);
}

#define DEFINE_CLEARING_METHOD(name, type)                                                         \
    ZEND_METHOD(Limiter, name)                                                                     \
    {                                                                                              \
        clear_record(INTERNAL_FUNCTION_PARAM_PASSTHRU, type);                                      \
    }

DEFINE_CLEARING_METHOD(clearOverride, RATEMAP_RECORD_OVERRIDE)
DEFINE_CLEARING_METHOD(clearCredit, RATEMAP_RECORD_CREDIT)
DEFINE_CLEARING_METHOD(unban, RATEMAP_RECORD_BAN)
DEFINE_CLEARING_METHOD(clearAllowed, RATEMAP_RECORD_ALLOW)

ZEND_METHOD(Limiter, save)
{
    struct limiter *limiter = limiter_of(ZEND_THIS);
    zend_string *file = NULL;
    char path[MAXPATHLEN];
    ratemap_error error;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "|P!", &file) == FAILURE ||
        (file && !resolve_path(file, path)) || !limiter_prepare(limiter))
        RETURN_THROWS();
    if (!file && !worker_may_access(limiter, ratemap_snapshot_path(limiter->ref->map), &error)) {
        error_throw(&error);
        RETURN_THROWS();
    }
    throw_if_failed(limiter, ratemap_save(limiter->ref->map, file ? path : NULL, &error), &error);
    RETURN_NULL();
}
