/* The methods of Ratemap\Limiter for a server that has no SAPI request, and so gives its own. */
#include "php_ratemap.h"

ZEND_METHOD(Limiter, forRequest)
{
    zend_string *method, *target, *address, *body = NULL;
    HashTable *headers;
    bool reports_response = false;

    ZEND_PARSE_PARAMETERS_START(4, 6)
        Z_PARAM_STR(method)
        Z_PARAM_STR(target)
        Z_PARAM_STR(address)
        Z_PARAM_ARRAY_HT(headers)
        Z_PARAM_OPTIONAL
        Z_PARAM_STR_OR_NULL(body)
        Z_PARAM_BOOL(reports_response)
    ZEND_PARSE_PARAMETERS_END();

    if (ZSTR_LEN(method) == 0 || ZSTR_LEN(target) == 0) {
        zend_argument_value_error(ZSTR_LEN(method) == 0 ? 1 : 2, "cannot be empty");
        RETURN_THROWS();
    }
    HashTable *lines = header_lines_create(headers, 4);
    if (!lines)
        RETURN_THROWS();

    struct limiter *limiter = limiter_create_like(limiter_of(ZEND_THIS));
    limiter->given = (struct given_request){
        .method = zend_string_copy(method),
        .target = zend_string_copy(target),
        .address = zend_string_copy(address),
        .headers = lines,
        .body = body ? zend_string_copy(body) : NULL,
        .reports_response = reports_response,
    };
    RETURN_OBJ(&limiter->object);
}

ZEND_METHOD(Limiter, reportResponse)
{
    const struct limiter *limiter = limiter_of(ZEND_THIS);
    HashTable *headers = (HashTable *)&zend_empty_array;
    zend_long status;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "l|h", &status, &headers) == FAILURE)
        RETURN_THROWS();
    if (!limiter->given.reports_response) {
        zend_throw_error(NULL, "reportResponse() needs a limiter from forRequest(..., "
                               "reportsResponse: true)");
        RETURN_THROWS();
    }
    if (status < 100 || status > 999) {
        zend_argument_value_error(1, "must be from 100 to 999");
        RETURN_THROWS();
    }
    HashTable *lines = header_lines_create(headers, 2);
    if (!lines)
        RETURN_THROWS();

    ratemap_http_response response = {sizeof response, (int)status,
                                      .next_header = header_lines_next, .context = lines};
    settlements_respond(limiter, &response);
    zend_array_destroy(lines);
    log_flush();
}

ZEND_METHOD(Limiter, endRequest)
{
    const struct limiter *limiter = limiter_of(ZEND_THIS);

    ZEND_PARSE_PARAMETERS_NONE();
    if (!limiter->given.headers) {
        zend_throw_error(NULL, "endRequest() needs a limiter from forRequest()");
        RETURN_THROWS();
    }
    permits_end_request(limiter);
    settlements_end_request(limiter);
    log_flush();
}

/* Releasing avoids a leak, but the work may still be running, and is then no longer limited. The
 * line is only queued, because a destructor must not bail out. */
void given_request_clear(struct limiter *limiter)
{
    if (permits_end_request(limiter))
        ratemap_log_queue_add_once(
            log_queue, "a limiter from forRequest() was discarded, which released its "
                       "permits; keep it until the work is done, then call endRequest()");
    settlements_end_request(limiter);
    zend_string_release(limiter->given.method);
    zend_string_release(limiter->given.target);
    zend_string_release(limiter->given.address);
    zend_array_destroy(limiter->given.headers);
    if (limiter->given.body)
        zend_string_release(limiter->given.body);
}
