/* Checks an HTTP request for guard() and checkRequest(), and handles their failures. */
#include "php_ratemap.h"

#include <SAPI.h>
#include <sys/socket.h>

enum { LISTENER_FD_LIMIT = 256, SUSPICIOUS_CALL_COUNT = 100 };

/* Returns `status`. Without a policy file that may be opened, there is no region to count in. */
static int count_failure(const struct limiter *limiter, int status, uint32_t flags)
{
    if (limiter->worker)
        ratemap_worker_count_failure(limiter->worker, status, flags);
    return status;
}

/* Stores a Decision in `result` if a limit applies. The limiter has been prepared. Returns the
 * decision's status, RATEMAP_NEEDS_BODY or an error. */
static int check_request(struct limiter *limiter, const ratemap_worker_request *request,
                         zval *result, ratemap_error *error)
{
    ratemap_worker_check *check;

    if (!request->rules && request->http->target.length == 0) {
        error_set(error, RATEMAP_ERR_ARGUMENT,
                  "routes need REQUEST_URI; configure the web server to pass it");
        return count_failure(limiter, error->code, request->flags);
    }

    int status = ratemap_worker_begin(limiter->worker, request, &check, error);
    if (!check)
        return status < 0 ? count_failure(limiter, status, request->flags) : status;
    status = check->status;
    if (!check->has_decision) {
        free(check);
        return status;
    }

    /* The request takes over the permits and the check before Zend allocates (B). */
    ratemap_decision decision = check->decision;
    uint64_t permit_set_id = permits_hold(limiter, check->each, check->count);
    if (!check->needs_response) {
        free(check);
    } else {
        settlements_hold(limiter, check);
        if (SG(headers_sent))
            response_report();
    }
    decision_create(result, limiter, &decision, permit_set_id);
    return status;
}

/* A server opens its socket early, so the socket has a low number. */
static bool is_listening(void)
{
    for (int fd = 0; fd < LISTENER_FD_LIMIT; fd++) {
        int listens = 0;
        socklen_t size = sizeof listens;

        if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens)
            return true;
    }
    return false;
}

/* RoadRunner's workers use pipes, but it marks them. */
static bool is_server(uint64_t calls)
{
    const char *mode = getenv("RR_MODE");

    return (mode && strcmp(mode, "http") == 0) || (calls > 1 && is_listening());
}

/* A command may share its start-up code with a site, and must run as usual. But a server that gets
 * here limits nothing. A command can inherit a server's marks, so this never fails closed. */
static void report_missing_request(struct limiter *limiter)
{
    uint64_t calls = ++RATEMAP_G(calls_without_request);

    /* Looking is slow, so it is done only at the powers of two. */
    if (!RATEMAP_G(is_server) && (calls & (calls - 1)) == 0)
        RATEMAP_G(is_server) = is_server(calls);
    if (RATEMAP_G(is_server) || calls == SUSPICIOUS_CALL_COUNT)
        log_once("PHP has no HTTP request, so guard() and checkRequest() limit nothing; in a "
                 "server such as RoadRunner or Swoole, call forRequest(...)->checkRequest()");
    if (RATEMAP_G(is_server)) {
        worker_prepare(limiter, &(ratemap_error){0}); /* only to count the failure */
        count_failure(limiter, RATEMAP_ERR_ARGUMENT, 0);
    }
}

static void respond(int status, const ratemap_error *error, const struct refusal *refusal,
                    const zval *result)
{
    bool has_failed = status < 0 && !RATEMAP_IS_CLIENT_ERROR(status);

    if (has_failed)
        log_once("%s", error->message);
    if (Z_TYPE_P(result) == IS_OBJECT)
        response_set_headers(decision_wait(Z_OBJ_P(result)));
    if (has_failed ? RATEMAP_G(fails_closed) : status != RATEMAP_OK)
        response_refuse(refusal);
}

/* Returns false, and has charged nothing, if a route needs the body and `body` is NULL. */
static bool try_guard(struct limiter *limiter, ratemap_worker_rule *rule, bool enforce,
                      const zend_string *body, zval *result)
{
    struct request source;
    struct refusal refusal;
    ratemap_error error;

    if (!request_open(&source, &limiter->given)) {
        report_missing_request(limiter);
        return true;
    }
    if (body)
        source.http.body = text_of(body);

    /* An exception keeps the request from running, so it counts as failing closed. */
    uint32_t flags = RATEMAP_BEGIN_NO_PREPARE |
                     (!enforce || RATEMAP_G(fails_closed) ? RATEMAP_BEGIN_FAIL_CLOSED : 0);
    bool is_ready = worker_prepare(limiter, &error);
    ratemap_worker_request request = {sizeof request, &source.http, rule,
                                      rule ? 1 : 0,   flags,        .ref = limiter->ref};
    int status = is_ready ? check_request(limiter, &request, result, &error)
                          : count_failure(limiter, error.code, flags);

    if (enforce && status == RATEMAP_DENIED)
        refusal_describe(&refusal, limiter, &source.http, decision_value(Z_OBJ_P(result)));
    else if (enforce && status < 0)
        refusal_describe(&refusal, limiter, &source.http, &(ratemap_decision){.status = status});
    request_close(&source);
    log_flush();

    if (status == RATEMAP_NEEDS_BODY)
        return false;
    if (enforce)
        respond(status, &error, &refusal, result);
    else if (status < 0)
        error_throw(&error);
    return true;
}

/* Reading the body may run an error handler, so the second try starts from the beginning. */
void guard_request(struct limiter *limiter, ratemap_worker_rule *rule, bool enforce, zval *result)
{
    if (try_guard(limiter, rule, enforce, NULL, result))
        return;

    zend_string *body = request_read_body();
    try_guard(limiter, rule, enforce, body, result);
    zend_string_release(body);
}
