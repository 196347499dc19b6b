#include "worker/descriptors.h"

#include <stdio.h>

#include "base/sized_struct.h"
#include "check/multi_check.h"
#include "counters/counters.h"
#include "handle/route_counters.h"
#include "http/client_ban.h"
#include "http/descriptors.h"
#include "worker/report.h"

/* The client of a request that names none. */
#define UNKNOWN_CLIENT "unknown"

static bool is_valid(const ratemap_descriptor_set *set)
{
    return sized_is_valid(set, DESCRIPTOR_SET_SIZE_MIN) && sized_is_understood(set, sizeof *set) &&
           set->count <= RATEMAP_DESCRIPTORS_MAX && (set->descriptors || set->count == 0);
}

/* The values are left out, because one may be a credential. */
static NEVER_INLINE void log_unmatched(const struct pass *pass,
                                       const ratemap_descriptor *descriptor)
{
    char names[512] = "";
    size_t used = 0;

    for (size_t i = 0; i < descriptor->entry_count && used < sizeof names; i++)
        used += (size_t)snprintf(names + used, sizeof names - used, "%s%s", i > 0 ? ", " : "",
                                 format_quoted(span_from(descriptor->entries[i].name)).text);
    worker_log(pass->worker, RATEMAP_LOG_WARNING, pass->request->context,
               "no [descriptor] section matches the domain %s with the entries %s, so that is not "
               "limited (later cases are only counted, as unmatched_descriptors)",
               format_quoted(span_from(pass->request->descriptors->domain)).text, names);
}

static void count_unlimited(const struct pass *pass, const ratemap_descriptor *descriptor)
{
    ratemap_worker *worker = pass->worker;

    if (descriptor->section) {
        route_count(descriptor->section, RATEMAP_OK);
        return;
    }
    http_counters_add(pass->ref->map->region.header, HTTP_UNMATCHED_DESCRIPTORS, 1);
    if (!worker->has_logged_descriptor && !atomic_exchange(&worker->has_logged_descriptor, true))
        log_unmatched(pass, descriptor);
}

static NEVER_INLINE int check_by_sections(struct pass *pass, const ratemap_http_request *http)
{
    const ratemap_descriptor_set *set = pass->request->descriptors;
    struct descriptor_match match; /* too large to clear */
    int status = descriptors_match(pass->ref->map, http, set, &match);

    if (status == RATEMAP_ERR_KEY) {
        fail(&pass->cause, status, "%s", match.report.invalid);
        return status;
    }
    if (status < 0 || !pass_create_state(pass, match.requests, match.count))
        return pass_describe_error(pass, NULL, status);
    if (match.report.fallback.route) {
        route_report_key_fallback(match.report.fallback.route);
        worker_log_route_fallback(pass->worker, pass->request->context, &match.report.fallback);
    }
    for (size_t i = 0; i < set->count; i++) {
        if (set->descriptors[i].count == 0)
            count_unlimited(pass, &set->descriptors[i]);
    }
    if (match.count == 0)
        return RATEMAP_OK;

    ratemap_worker_check *check = &pass->state->check;
    struct client client;

    client_find(http, NULL, &client);
    pass->state->has_several_routes = true;
    status = routes_check_all(match.requests, match.count, address_to_ban(&client),
                              &check->decision, match.count > 1 ? check->each : NULL);
    return pass_describe_error(pass, NULL, status);
}

int check_descriptors(struct pass *pass)
{
    const ratemap_descriptor_set *set = pass->request->descriptors;
    const ratemap_http_request *given = pass->request->http;
    int status;

    if (pass->request->rules || !is_valid(set) || !request_is_valid(given))
        return RATEMAP_ERR_ARGUMENT;
    for (ratemap_descriptor *each = set->descriptors; each < set->descriptors + set->count; each++)
        *each = (ratemap_descriptor){each->entries, each->entry_count, .cost = each->cost};
    if (!pass->ref)
        return worker_failure(pass->worker, &pass->cause);

    ratemap_http_request http = {sizeof http,
                                 .peer_text = descriptors_client(set->descriptors, set->count),
                                 .flags = given->flags, .now_ns = given->now_ns};
    if (!http.peer_text.start)
        http.peer_text = (ratemap_text){UNKNOWN_CLIENT, strlen(UNKNOWN_CLIENT)};
    if (!pass_decide_by_address(pass, &http, &status))
        return check_by_sections(pass, &http);

    for (size_t i = 0; status == RATEMAP_DENIED && i < set->count; i++)
        set->descriptors[i].count = descriptors_client(&set->descriptors[i], 1).start != NULL;
    return status;
}

const ratemap_decision *ratemap_descriptor_decision(const ratemap_worker_check *check,
                                                    const ratemap_descriptor *which)
{
    const ratemap_decision *chosen = NULL;

    if (!check || !check->has_decision || !which || which->first > check->count ||
        which->count > check->count - which->first)
        return NULL;
    for (size_t i = which->first; i < which->first + which->count; i++) {
        if (!chosen || is_more_restrictive(&check->each[i], chosen))
            chosen = &check->each[i];
    }
    return chosen;
}
