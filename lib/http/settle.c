#include "http/settle.h"

#include "check/single.h"
#include "handle/request_terms.h"
#include "handle/route_counters.h"

/* The cost if the response does not give one. It is not 0, so that the route still limits. */
#define FALLBACK_COST 1

/* A server may have joined several lines with commas. The last value counts. */
static bool read_cost(const ratemap_http_response *response, const char *name, double *cost)
{
    struct span value = {"", 0};
    ratemap_text line;

    for (size_t cursor = 0;
         response->next_header && response->next_header(response->context, name, &cursor, &line);)
        value = span_from(line);

    for (const char *joint; (joint = memmem(value.start, value.length, ", ", 2));)
        value = span_tail(value, (size_t)(joint + 2 - value.start));
    value = span_trim(value);
    return ratemap_parse_cost((ratemap_text){value.start, value.length}, cost);
}

/* A client can hang up at will, so that never earns a refund. */
static double final_cost(const ratemap_request *request, const struct settlement *settlement,
                         const ratemap_http_response *response, bool *lacks_cost)
{
    int status = response_status(response);
    bool is_listed = settlement_lists(settlement, status);
    double cost = request->cost;

    if (settlement->rule == STATUS_REFUNDS)
        return is_listed && status != STATUS_HUNG_UP ? 0 : cost;
    if (settlement->rule == STATUS_CHARGES && !is_listed)
        return 0;
    if (settlement->source == COST_RESPONSE_TIME)
        return (double)response->elapsed_ns / (double)NS_PER_SECOND;
    *lacks_cost = settlement->source == COST_RESPONSE_HEADER &&
                  !read_cost(response, settlement->header, &cost);
    return *lacks_cost ? FALLBACK_COST : cost;
}

/* A refund removes the key's newest charges. It would remove another request's if this one was
 * never counted, or no longer counts. */
static bool still_counts(const ratemap_decision *decision, int64_t elapsed_ns)
{
    return decision->reason != RATEMAP_REASON_TABLE_FULL &&
           elapsed_ns < decision->reset_after_ns - decision->delay_ns;
}

int request_settle(const ratemap_request *request, const ratemap_decision *decision,
                   const ratemap_http_response *response, bool *lacks_cost)
{
    const struct settlement *settlement = &request_terms(request)->settlement;
    int64_t elapsed_ns = response->elapsed_ns;

    /* Without `dry_run`, such a request would have had no response. */
    if (decision->reason == RATEMAP_REASON_DRY_RUN)
        return RATEMAP_OK;

    double cost = final_cost(request, settlement, response, lacks_cost);
    bool charges = settlement_charges_later(settlement);
    if (charges ? cost == 0 : cost > 0 || !still_counts(decision, elapsed_ns))
        return RATEMAP_OK;

    int64_t since_check_ns =
        (int64_t)min_u64((uint64_t)elapsed_ns + (uint64_t)decision->delay_ns, INT64_MAX);
    int status = request_adjust(request, charges ? ACTION_CHARGE : ACTION_REFUND,
                                charges ? cost : request->cost, since_check_ns);
    return status < 0 ? status : RATEMAP_OK;
}

int ratemap_settle(const ratemap_request *requests, const ratemap_decision *each, size_t count,
                   const ratemap_http_response *response)
{
    int result = RATEMAP_OK;

    if ((count > 0 && (!requests || !each)) || !response_is_valid(response))
        return RATEMAP_ERR_ARGUMENT;
    for (size_t i = 0; i < count; i++) {
        if (request_has_unknown_fields(&requests[i]) || each[i].status != RATEMAP_OK)
            return RATEMAP_ERR_ARGUMENT;
    }
    for (size_t i = 0; i < count; i++) {
        bool lacks_cost = false;
        int status = request_needs_response(&requests[i])
                         ? request_settle(&requests[i], &each[i], response, &lacks_cost)
                         : RATEMAP_OK;

        if (lacks_cost && request_is_first_of_route(requests, i))
            route_count_response_fallback(request_terms(&requests[i])->route);
        result = result < 0 ? result : status;
    }
    return result;
}

double ratemap_final_cost(const ratemap_request *request, const ratemap_http_response *response)
{
    if (!request || request_has_unknown_fields(request) || !response_is_valid(response))
        return RATEMAP_ERR_ARGUMENT;
    return request_needs_response(request)
               ? final_cost(request, &request_terms(request)->settlement, response, &(bool){false})
               : request->cost;
}
