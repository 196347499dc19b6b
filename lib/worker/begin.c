#include "worker/begin.h"

#include <stdlib.h>

#include "base/sized_struct.h"
#include "handle/request_terms.h"
#include "http/match_notes.h"
#include "worker/descriptors.h"
#include "worker/report.h"
#include "worker/rules.h"

static NEVER_INLINE void log_unseen_response(const struct pass *pass, const ratemap_match *match)
{
    for (size_t i = 0; i < match->count; i++) {
        if (request_needs_response(&match->requests[i]))
            worker_log_response_fallback(pass->worker, pass->request->context,
                                         request_terms(&match->requests[i]), false);
    }
}

static NEVER_INLINE int check_routes(struct pass *pass)
{
    ratemap_match match; /* too large to clear */
    struct match_report report;
    int status = routes_match(pass->ref->map, pass->request->http, &match, &report);

    if (unlikely(status == RATEMAP_NEEDS_BODY))
        return status;
    if (status == RATEMAP_ERR_KEY) {
        fail(&pass->cause, status, "%s", report.invalid);
        return status;
    }
    if (unlikely(report.fallback.route))
        worker_log_route_fallback(pass->worker, pass->request->context, &report.fallback);
    if (status == RATEMAP_OK && !match.route && match.count == 0)
        return ratemap_route_check(&match, NULL, NULL); /* counts it as unmatched */
    if (status < 0 || !pass_create_state(pass, match.requests, match.count))
        return pass_describe_error(pass, NULL, status);

    const struct match_notes *notes = notes_of(&match);
    ratemap_worker_check *check = &pass->state->check;
    check->route = match.route;
    pass->state->has_several_routes = notes->has_several_routes;
    pass->state->unsettled = notes->lacks_response ? 0 : notes->unsettled;
    pass->state->needs_clock = notes->needs_clock;
    if (unlikely(notes->lacks_response))
        log_unseen_response(pass, &match);
    status = ratemap_route_check(&match, &check->decision, match.count > 1 ? check->each : NULL);
    return pass_describe_error(pass, NULL, status);
}

/* The usual case takes a few loads. */
static ALWAYS_INLINE void prepare(struct pass *pass)
{
    ratemap_worker *worker = pass->worker;
    const ratemap_worker_ref *given = pass->request->ref;
    const ratemap_worker_ref *ref = given ? given : (const ratemap_worker_ref *)worker->current;

    if (likely(ref && map_is_current(ref->map) && !atomic_load(&ref->map->cached.has_cluster) &&
               !worker_should_probe(worker)))
        return;

    /* A request does not wait while another thread starts the syncer. */
    unsigned tasks = ratemap_worker_needs(worker, given);
    if ((tasks & RATEMAP_WORKER_NEEDS_OPEN) ||
        ((tasks & RATEMAP_WORKER_NEEDS_SYNCER) && (!ref || ratemap_sync_is_wanted(ref->map))))
        ratemap_worker_prepare(worker, RATEMAP_WORKER_NEEDS_OPEN | RATEMAP_WORKER_NEEDS_SYNCER,
                               pass->logs ? NULL : &pass->cause);
}

static ALWAYS_INLINE int run_pass(struct pass *pass)
{
    const ratemap_worker_request *request = pass->request;
    ratemap_worker *worker = pass->worker;

    if (!(request->flags & RATEMAP_BEGIN_NO_PREPARE))
        prepare(pass);
    pass->ref = request->ref ? request->ref : (const ratemap_worker_ref *)worker->current;
    pass->epoch = request->ref ? 0 : worker->epoch;
    pass->state = NULL;
    pass->is_reported = pass->is_out_of_memory = false;
    if (unlikely(request->descriptors))
        return check_descriptors(pass);
    if (request->rules)
        return check_rules(pass);
    return pass->ref ? check_routes(pass) : worker_failure(worker, &pass->cause);
}

static void discard_state(struct pass *pass)
{
    if (!pass->request->allocate)
        free(pass->state);
    pass->state = NULL;
}

/* A policy that is removed in the middle of a pass must not disable the other rules. */
static bool is_worth_retrying(const struct pass *pass, int status)
{
    if (status == RATEMAP_ERR_REMOVED)
        return pass->state;
    return status == RATEMAP_ERR_DESTROYED && pass->ref && !pass->request->ref &&
           (pass->worker->options.flags & RATEMAP_WORKER_RETRY);
}

static NEVER_INLINE int handle_error(struct pass *pass, int status, ratemap_error *error)
{
    if (is_worth_retrying(pass, status)) {
        ratemap_error first = pass->cause;

        discard_state(pass);
        status = run_pass(pass);

        /* The failure to reattach does not say that the region is gone. */
        if (status < 0 && !pass->ref && pass->logs)
            worker_log_failure(pass->worker, pass->request->context, "cannot check requests",
                               &first);
    }
    if (status == RATEMAP_ERR_ARGUMENT)
        discard_state(pass);
    else if (status < 0 && (pass->state || pass_create_state(pass, NULL, 0)))
        request_set_error(pass->state, &pass->cause,
                          !error && pass->is_reported ? &(ratemap_error){0} : error);
    return status;
}

static bool is_valid(const ratemap_worker_request *request)
{
    bool is_readable = likely(request && request->size == sizeof *request) ||
                       (sized_is_valid(request, WORKER_REQUEST_SIZE_MIN) &&
                        sized_is_understood(request, sizeof *request));

    return is_readable && request->http && !(request->flags & ~BEGIN_FLAGS) &&
           request->rule_count <= RATEMAP_REQUESTS_MAX;
}

static NEVER_INLINE int fail_begin(int code, ratemap_error *error)
{
    if (error)
        fail(error, code, "cannot check the request: %s", ratemap_strerror(code));
    return code;
}

int begin_request(ratemap_worker *worker, const ratemap_worker_request *request,
                  ratemap_worker_check **check, ratemap_error *error)
{
    struct pass pass; /* `cause` is too large to clear */

    if (check)
        *check = NULL;
    if (unlikely(!worker || !check || !is_valid(request)))
        return fail_begin(RATEMAP_ERR_ARGUMENT, error);

    pass.worker = worker;
    pass.request = request;
    pass.logs = !error;
    int status = run_pass(&pass);
    if (unlikely(status < 0))
        status = handle_error(&pass, status, error);
    if (unlikely(!pass.state)) {
        if (pass.is_out_of_memory)
            return fail_begin(RATEMAP_ERR_MEMORY, error);
        if (status == RATEMAP_ERR_ARGUMENT)
            return fail_begin(status, error);
        return status == RATEMAP_NEEDS_BODY ? status : RATEMAP_OK;
    }
    if (likely(status >= 0))
        request_set_result(pass.state, status);
    *check = &pass.state->check;
    return RATEMAP_OK;
}
