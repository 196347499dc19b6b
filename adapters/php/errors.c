/* Reports errors as exceptions or in the error log. It never raises a PHP warning, because
 * frameworks turn those into exceptions. */
#include "php_ratemap.h"

#include <ext/spl/spl_exceptions.h>
#include <syslog.h>
#include <zend_exceptions.h>

ratemap_log_queue *log_queue; /* the library cannot call PHP's logger itself (A) */
static zend_class_entry *input_exception, *limiter_exception;

static int severity_of(ratemap_log_level level)
{
    if (level == RATEMAP_LOG_ERROR)
        return LOG_ERR;
    return level == RATEMAP_LOG_WARNING ? LOG_WARNING : LOG_NOTICE;
}

void log_flush(void)
{
    ratemap_log_line line;
    char text[sizeof "ratemap: " + sizeof line.message];

    while (ratemap_log_queue_next(log_queue, &line)) {
        snprintf(text, sizeof text, "ratemap: %s", line.message);
        php_log_err_with_severity(text, severity_of(line.level));
    }
}

void log_once(const char *format, ...)
{
    ratemap_log_line line;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    ratemap_log_queue_add_once(log_queue, line.message);
    log_flush();
}

void errors_register_classes(void)
{
    zend_class_entry entry;

    INIT_NS_CLASS_ENTRY(entry, "Ratemap", "InputException", NULL);
    input_exception = zend_register_internal_class_ex(&entry, spl_ce_InvalidArgumentException);
    INIT_NS_CLASS_ENTRY(entry, "Ratemap", "LimiterException", NULL);
    limiter_exception = zend_register_internal_class_ex(&entry, spl_ce_RuntimeException);
}

bool error_set(ratemap_error *error, int code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->code = code;
    return false;
}

void error_throw(const ratemap_error *error)
{
    zend_throw_exception(RATEMAP_IS_CLIENT_ERROR(error->code) ? input_exception : limiter_exception,
                         error->message, error->code);
}

/* A script may have created the exception, with any code. */
int error_code_of(zend_object *object)
{
    if (!instanceof_function(object->ce, input_exception))
        return instanceof_function(object->ce, limiter_exception) ? RATEMAP_ERR_SYSTEM : RATEMAP_OK;

    zval unused;
    int code = (int)zval_get_long(
        zend_read_property_ex(object->ce, object, ZSTR_KNOWN(ZEND_STR_CODE), true, &unused));
    return RATEMAP_IS_CLIENT_ERROR(code) ? code : RATEMAP_ERR_KEY;
}

void error_throw_input(const ratemap_error *error)
{
    if (error->code == RATEMAP_ERR_ARGUMENT)
        zend_throw_exception(input_exception, error->message, error->code);
    else
        error_throw(error);
}
