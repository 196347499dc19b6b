#include "guard.h"

#include <SAPI.h>
#include <zend_exceptions.h>

#include "../../tools/common/errors.h"
#include "decision.h"
#include "failure.h"
#include "logging.h"

enum { HTTP_BAD_REQUEST = 400, HTTP_UNAVAILABLE = 503, HEADER_LINE_SIZE = 256 };

static bool can_send_headers(void)
{
    ratemap_error error;

    if (!SG(headers_sent))
        return true;

    const char *script = php_output_get_start_filename();
    failure_set(&error, RATEMAP_ERR_ARGUMENT,
                "cannot send a status or headers, since output started at %s:%d; call guard() "
                "before that",
                script ? script : "?", php_output_get_start_lineno());
    logging_once(error.message);
    return false;
}

/* A status of 0 leaves it as it is. */
static void set_header(const char *name, const char *value, int status)
{
    char line[HEADER_LINE_SIZE];
    char *end = stpcpy(stpcpy(stpcpy(line, name), ": "), value);
    sapi_header_line header = {
        .line = line, .line_len = (size_t)(end - line), .response_code = status};

    sapi_header_op(SAPI_HEADER_REPLACE, &header);
}

/* Ends the script as `exit` does, so shutdown functions and destructors run. */
static void refuse(int status, const char *why)
{
    if (can_send_headers())
        set_header("Content-Type", "text/plain", status);
    php_printf("%s\n", why);
    if (!EG(exception))
        zend_throw_unwind_exit();
}

void guard_enforce(zend_object *decision)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];

    decision_wait(decision);
    size_t count = ratemap_headers(decision_of(decision), headers, RATEMAP_HEADERS_MAX);
    for (size_t i = 0; i < count && can_send_headers(); i++)
        set_header(headers[i].name, headers[i].value, 0);
    if (!decision_of(decision)->allowed)
        refuse(RATEMAP_G(denial_status), "too many requests");
}

void guard_fail(const ratemap_error *error)
{
    if (is_clients_fault(error->code)) {
        refuse(HTTP_BAD_REQUEST, ratemap_strerror(error->code));
        return;
    }

    logging_once(error->message);
    if (RATEMAP_G(denies_on_error))
        refuse(HTTP_UNAVAILABLE, "the rate limiter has failed");
}
