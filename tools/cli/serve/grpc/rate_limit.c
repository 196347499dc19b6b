/* ShouldRateLimit: translates Envoy's request for the worker layer, and the check into a response.
 */
#include "number.h"
#include "serve/grpc/current_limit.h"
#include "serve/grpc/methods.h"

enum { FIELD_LIMIT = 1, FIELD_NEGATIVE_HITS = 2 };

/* ---- The response ---- */

struct status_parts {
    Pb__Status status;
    Pb__Limit limit;
    Pb__Number multiplier;
    Pb__Duration reset;
};

struct response_parts {
    Pb__Response response;
    struct status_parts statuses[RATEMAP_DESCRIPTORS_MAX];
    Pb__Status *status_list[RATEMAP_DESCRIPTORS_MAX];
    Pb__Header headers[RATEMAP_HEADERS_MAX + 1], *header_list[RATEMAP_HEADERS_MAX + 1];
    char header_values[RATEMAP_HEADER_VALUES_SIZE];
    ratemap_refusal refusal;
};

static ProtobufCBinaryData bytes_of(ratemap_text text)
{
    return (ProtobufCBinaryData){text.length, (uint8_t *)text.start};
}

static void set_limit(struct status_parts *parts, const ratemap_decision *decision)
{
    struct current_limit limit = current_limit_of(decision);

    parts->multiplier = (Pb__Number)PB__NUMBER__INIT;
    parts->multiplier.value = limit.units;
    parts->limit = (Pb__Limit)PB__LIMIT__INIT;
    parts->limit.name = (char *)ratemap_policy_name(decision->policy);
    parts->limit.requests_per_unit = limit.requests;
    parts->limit.unit = limit.unit;
    parts->limit.unit_multiplier = limit.units > 1 ? &parts->multiplier : NULL;
    parts->status.current_limit = &parts->limit;
}

/* `decision` is NULL if no limit applies. An unlimited key and a banned address have no window. */
static Pb__Status *make_status(struct status_parts *parts, const ratemap_decision *decision,
                               int64_t waited_ns)
{
    Pb__Status *status = &parts->status;

    *status = (Pb__Status)PB__STATUS__INIT;
    status->code = !decision || decision->allowed ? PB__CODE__OK : PB__CODE__OVER_LIMIT;
    if (!decision)
        return status;

    ratemap_decision aged = *decision;
    ratemap_decision_age(&aged, waited_ns);

    int64_t reset_ns =
        aged.reset_after_ns > aged.retry_after_ns ? aged.reset_after_ns : aged.retry_after_ns;
    parts->reset = (Pb__Duration)PB__DURATION__INIT;
    parts->reset.seconds = reset_ns / NS_PER_SECOND;
    parts->reset.nanos = (int32_t)(reset_ns % NS_PER_SECOND);
    status->duration_until_reset = decision->window_ns > 0 || reset_ns > 0 ? &parts->reset : NULL;
    status->limit_remaining = to_uint32(decision->remaining);
    status->shadow_over_limit = decision->reason == RATEMAP_REASON_DRY_RUN;
    if (decision->window_ns > 0)
        set_limit(parts, decision);
    return status;
}

static void add_header(struct response_parts *parts, ratemap_header_line line)
{
    size_t index = parts->response.n_response_headers_to_add++;
    Pb__Header *header = parts->header_list[index] = &parts->headers[index];

    *header = (Pb__Header)PB__HEADER__INIT;
    header->key = bytes_of(line.name);
    header->value = bytes_of(line.value);
}

static void add_refusal(struct response_parts *parts, const ratemap_worker_check *check)
{
    ratemap_refusal *refusal = &parts->refusal;

    refusal->size = sizeof *refusal;
    ratemap_worker_refusal(check, &(ratemap_http_request){.size = sizeof(ratemap_http_request)},
                           refusal);
    if (!refusal->content_type)
        return;
    add_header(parts,
               (ratemap_header_line){text_of("Content-Type"), text_of(refusal->content_type)});
    parts->response.raw_body = bytes_of(text_of(refusal->body));
}

/* Envoy admits a request if the call fails. So a key that is too long is denied instead, and only a
 * failure of the limiter is left to Envoy's failure_mode_deny. */
static void reply(struct call *call, const ratemap_worker_check *check,
                  const ratemap_descriptor *descriptors, size_t count)
{
    struct response_parts parts; /* too large to clear */
    ratemap_header_line lines[RATEMAP_HEADERS_MAX];
    Pb__Response *response = &parts.response;

    if (check->outcome == RATEMAP_OUTCOME_ERROR) {
        call_fail(call, GRPC_UNAVAILABLE, ratemap_strerror(check->status));
        return;
    }
    *response = (Pb__Response)PB__RESPONSE__INIT;
    response->overall_code = check->http_status ? PB__CODE__OVER_LIMIT : PB__CODE__OK;
    response->statuses = parts.status_list;
    response->n_statuses = count;
    response->response_headers_to_add = parts.header_list;
    for (size_t i = 0; i < count; i++) {
        response->statuses[i] =
            make_status(&parts.statuses[i], ratemap_descriptor_decision(check, &descriptors[i]),
                        check->wait_ns);
        if (check->outcome == RATEMAP_OUTCOME_INVALID)
            response->statuses[i]->code = PB__CODE__OVER_LIMIT;
    }

    size_t line_count =
        ratemap_worker_header_lines(check, check->wait_ns, lines, parts.header_values);
    for (size_t i = 0; i < line_count; i++)
        add_header(&parts, lines[i]);
    if (check->http_status)
        add_refusal(&parts, check);
    call_reply(call, &response->base);
}

/* ---- Waiting ---- */

static void answer_later(struct waiting *waiting, const char *failure)
{
    struct call *call = (struct call *)waiting;

    if (failure)
        call_fail(call, GRPC_UNAVAILABLE, failure);
    else
        reply(call, waiting->check, call->descriptors, call->descriptor_count);
    call_stop_waiting(call, !failure);
    event_active(call->channel->flush, 0, 0);
}

static void wait_for(struct call *call, ratemap_worker_check *check,
                     const ratemap_descriptor_set *set)
{
    size_t bytes = set->count * sizeof *set->descriptors;

    call->descriptors = account_resize(&call->channel->account, NULL, bytes);
    if (!call->descriptors) {
        call_fail(call, GRPC_RESOURCE_EXHAUSTED, "out of memory");
        check_end(check, false);
        return;
    }
    memcpy(call->descriptors, set->descriptors, bytes);
    call->descriptor_count = set->count;
    call_start_waiting(call, check, answer_later);
}

/* ---- The request ---- */

static void log_once(struct server *server, unsigned field, const char *message)
{
    if (!(server->logged_fields & field))
        limiter_report(message, server);
    server->logged_fields |= field;
}

static ratemap_text text_from(ProtobufCBinaryData bytes)
{
    return (ratemap_text){(const char *)bytes.data, bytes.len};
}

/* A client can neither choose its own limit nor give tokens back. */
static double cost_of(struct server *server, const Pb__Request *request,
                      const Pb__Descriptor *given)
{
    if (given->limit)
        log_once(server, FIELD_LIMIT,
                 "a descriptor has its own limit, which is ignored; its section's policies apply");
    if (given->is_negative_hits) {
        log_once(
            server, FIELD_NEGATIVE_HITS,
            "a descriptor has is_negative_hits, but nothing is refunded; use the admin listener");
        return 0;
    }
    if (given->hits_addend)
        return (double)given->hits_addend->value;
    return request->hits_addend > 0 ? request->hits_addend : 1;
}

static bool read_descriptors(struct call *call, const Pb__Request *request,
                             ratemap_descriptor *descriptors)
{
    for (size_t i = 0; i < request->n_descriptors; i++) {
        const Pb__Descriptor *given = request->descriptors[i];
        ratemap_descriptor_entry *entries = call_scratch(call, given->n_entries * sizeof *entries);

        if (!entries)
            return false;
        for (size_t k = 0; k < given->n_entries; k++)
            entries[k] = (ratemap_descriptor_entry){text_from(given->entries[k]->key),
                                                    text_from(given->entries[k]->value)};
        descriptors[i] = (ratemap_descriptor){
            entries, given->n_entries, .cost = cost_of(call->channel->server, request, given)};
    }
    return true;
}

static void check_set(struct call *call, const ratemap_descriptor_set *set)
{
    static const ratemap_http_request http = {sizeof http, .flags = RATEMAP_NOWAIT};
    struct server *server = call->channel->server;
    ratemap_worker_check *check;

    limiter_refresh(server);

    ratemap_worker_request terms = {sizeof terms, &http, .flags = RATEMAP_BEGIN_NO_PREPARE,
                                    .ref = server->ref, .descriptors = set};
    if (ratemap_worker_begin(server->limiter, &terms, &check, NULL) != RATEMAP_OK) {
        ratemap_worker_count_failure(server->limiter, RATEMAP_ERR_MEMORY, 0);
        call_fail(call, GRPC_RESOURCE_EXHAUSTED, "out of memory");
    } else if (check_must_wait(check)) {
        wait_for(call, check, set);
    } else {
        reply(call, check, set->descriptors, set->count);
        check_end(check, true);
    }
}

void should_rate_limit(struct call *call)
{
    const Pb__Request *request = call_message(call, &pb__request__descriptor);
    ratemap_descriptor descriptors[RATEMAP_DESCRIPTORS_MAX];

    if (!request)
        return;
    if (request->n_descriptors > RATEMAP_DESCRIPTORS_MAX)
        call_refuse(call, GRPC_RESOURCE_EXHAUSTED, "the request has more than 64 descriptors");
    else if (request->domain.len == 0 || request->n_descriptors == 0)
        call_refuse(call, GRPC_INVALID_ARGUMENT, "the request needs a domain and a descriptor");
    else if (read_descriptors(call, request, descriptors))
        check_set(call, &(ratemap_descriptor_set){sizeof(ratemap_descriptor_set),
                                                  text_from(request->domain), descriptors,
                                                  request->n_descriptors});
}
