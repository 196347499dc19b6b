/* Describes the response that refuses a request, for guard() and for Limiter::refusal(). */
#include "php_ratemap.h"

void refusal_describe(struct refusal *refusal, const struct limiter *limiter,
                      const ratemap_http_request *http, const ratemap_decision *cause)
{
    ratemap_refusal *content = &refusal->content;
    const char *text = "too many requests";

    refusal->status = RATEMAP_G(denial_status);
    if (RATEMAP_IS_CLIENT_ERROR(cause->status)) {
        refusal->status = ratemap_client_error_status(cause->status);
        text = ratemap_strerror(cause->status);
    } else if (cause->status != RATEMAP_DENIED) {
        refusal->status = 503;
        text = "the rate limiter has failed";
    }

    content->size = sizeof *content;
    ratemap_http_refusal(limiter->ref ? limiter->ref->map : NULL, http, refusal->status, cause,
                         content);
    if (!content->content_type) {
        content->content_type = "text/plain";
        snprintf(content->body, sizeof content->body, "%s\n", text);
    }
}

/* Throws an exception if it returns false. */
static bool read_cause(zend_object *object, ratemap_decision *cause)
{
    const ratemap_decision *decision = decision_value(object);

    *cause = decision ? *decision : (ratemap_decision){0};
    cause->status = decision ? RATEMAP_DENIED : error_code_of(object);
    if (cause->status == RATEMAP_OK)
        zend_argument_type_error(1,
                                 "must be of type Ratemap\\Decision|Ratemap\\InputException|"
                                 "Ratemap\\LimiterException, %s given",
                                 ZSTR_VAL(object->ce->name));
    else if (decision && decision->allowed)
        zend_argument_value_error(1, "must be a denial, but it admits the request");
    return !EG(exception);
}

ZEND_METHOD(Limiter, refusal)
{
    struct limiter *limiter = limiter_of(ZEND_THIS);
    struct request request;
    struct refusal refusal;
    ratemap_decision cause;
    zval *object;

    if (zend_parse_parameters(ZEND_NUM_ARGS(), "o", &object) == FAILURE ||
        !read_cause(Z_OBJ_P(object), &cause))
        RETURN_THROWS();
    if (!limiter->ref) /* without a region, the response is plain text */
        worker_prepare(limiter, &(ratemap_error){0});
    request_open(&request, &limiter->given);
    refusal_describe(&refusal, limiter, &request.http, &cause);
    request_close(&request);
    refusal_create(return_value, &refusal, &cause);
}
