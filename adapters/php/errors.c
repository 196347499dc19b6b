#include "failure.h"

#include <ext/spl/spl_exceptions.h>
#include <zend_exceptions.h>

#include "../../tools/common/errors.h"

static zend_class_entry *input_exception;
static zend_class_entry *limiter_exception;

void failure_register_classes(void)
{
    zend_class_entry entry;

    INIT_NS_CLASS_ENTRY(entry, "Ratemap", "InputException", NULL);
    input_exception = zend_register_internal_class_ex(&entry, spl_ce_InvalidArgumentException);
    INIT_NS_CLASS_ENTRY(entry, "Ratemap", "LimiterException", NULL);
    limiter_exception = zend_register_internal_class_ex(&entry, spl_ce_RuntimeException);
}

int failure_set(ratemap_error *error, int code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->code = code;
    return code;
}

void failure_throw(const ratemap_error *error)
{
    zend_throw_exception(is_clients_fault(error->code) ? input_exception : limiter_exception,
                         error->message, error->code);
}
