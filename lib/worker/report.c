#include "worker/report.h"

#include <stdarg.h>
#include <stdio.h>

#include "admin/change_report.h"
#include "counters/counters.h"
#include "worker/log_queue.h"
#include "worker/rule_cache.h"

/* The warnings and the changes of one open must fit in a queue together. */
#define LISTED_LINES_MAX 24

#define MORE_FALLBACKS          " (later cases are only counted, as key_fallbacks)"
#define MORE_RESPONSE_FALLBACKS " (later cases are only counted, as response_fallbacks)"

void worker_log(ratemap_worker *worker, ratemap_log_level level, void *request, const char *format,
                ...)
{
    const ratemap_worker_options *options = &worker->options;
    ratemap_log_line line;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    if (options->queue && (!options->log || level == RATEMAP_LOG_SYNCER))
        log_queue_push(options->queue, level, line.message);
    else if (options->log)
        options->log(level, line.message, request, options->context);
}

/* A repeat only reads the set, so failing threads do not contend. A queue drops repeats itself. */
static bool is_first_report(ratemap_worker *worker, int code)
{
    uint64_t bit = UINT64_C(1) << (-code & 63);

    return !worker->options.log ||
           (!(worker->logged_codes & bit) && !(atomic_fetch_or(&worker->logged_codes, bit) & bit));
}

void worker_log_failure(ratemap_worker *worker, void *request, const char *prefix,
                        const ratemap_error *error)
{
    if (is_first_report(worker, error->code))
        worker_log(worker, RATEMAP_LOG_ERROR, request, "%s: %s", prefix, error->message);
}

void worker_fail(const ratemap_worker *worker, ratemap_error *error, int code, const char *format,
                 ...)
{
    const char *file = worker->options.policy_file;
    char cause[sizeof error->message];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fail(error, code, "%s%s%s", file ? format_path(file).text : "", file ? ": " : "", cause);
}

static void log_list(ratemap_worker *worker, const struct messages *list, const char *noun)
{
    for (size_t i = 0; i < list->count && i < LISTED_LINES_MAX; i++)
        worker_log(worker, RATEMAP_LOG_WARNING, NULL, "%s", list->lines[i]);
    if (list->count > LISTED_LINES_MAX)
        worker_log(worker, RATEMAP_LOG_WARNING, NULL, "%zu of %zu %s are not shown",
                   list->count - LISTED_LINES_MAX, list->count, noun);
}

void worker_log_warnings(ratemap_worker *worker, const ratemap *map)
{
    log_list(worker, &map->config.warnings, "warnings");
}

void worker_log_changes(ratemap_worker *worker, const ratemap *map)
{
    log_list(worker, &map->changes, "changes");
}

struct applied {
    struct change_log change_log; /* first, because change_log_add takes the same context */
    struct messages warnings, changes;
};

static void add_warning(const char *warning, void *applied)
{
    messages_add(&((struct applied *)applied)->warnings, "%s", warning);
}

void worker_apply_and_log(ratemap_worker *worker, ratemap *map, ratemap_error *error)
{
    const char *file = worker->options.policy_file;
    struct applied applied = {.change_log = {&applied.changes, file}};
    ratemap_apply_options options = {sizeof options, file, .report = change_log_add,
                                     .context = &applied, .warn = add_warning};

    ratemap_apply_with(map, &options, error);
    log_list(worker, &applied.warnings, "warnings");
    log_list(worker, &applied.changes, "changes");
    messages_free(&applied.warnings);
    messages_free(&applied.changes);
}

/* The other kinds of fallback are those of key parts. */
enum { FALLBACK_NO_RESPONSE = PART_KINDS, FALLBACK_NO_COST };

static bool is_first_fallback(ratemap_route *route, unsigned kind)
{
    unsigned bit = 1U << kind;

    return !(route->logged_fallbacks & bit) &&
           !(atomic_fetch_or(&route->logged_fallbacks, bit) & bit);
}

void worker_log_response_fallback(ratemap_worker *worker, void *request,
                                  const struct route_terms *terms, bool sees_response)
{
    if (!is_first_fallback(terms->route, sees_response ? FALLBACK_NO_COST : FALLBACK_NO_RESPONSE))
        return;
    if (sees_response)
        worker_log(worker, RATEMAP_LOG_WARNING, request,
                   "route %s: the cost is 1, because the response has no number in the header "
                   "%s" MORE_RESPONSE_FALLBACKS,
                   terms->route->name, terms->settlement.header);
    else
        worker_log(worker, RATEMAP_LOG_WARNING, request,
                   "route %s: requests are never %s here, because the response is not "
                   "seen" MORE_RESPONSE_FALLBACKS,
                   terms->route->name,
                   settlement_charges_later(&terms->settlement) ? "charged" : "refunded");
}

void worker_log_route_fallback(ratemap_worker *worker, void *request,
                               const struct key_fallback *fallback)
{
    ratemap_route *route = fallback->route;
    const struct key_part *part = &fallback->part;

    if (!is_first_fallback(route, part->kind))
        return;
    if (fallback->client_cause)
        worker_log(worker, RATEMAP_LOG_WARNING, request,
                   "%s %s: clients share one key, because %s" MORE_FALLBACKS,
                   route_kind(route->is_descriptor), route->name, fallback->client_cause);
    else
        worker_log(worker, RATEMAP_LOG_WARNING, request,
                   "%s %s: the key is the client's address, because the request has no "
                   "%s" MORE_FALLBACKS,
                   route_kind(route->is_descriptor), route->name, format_key_part(part).text);
}

void worker_report_rule_fallback(ratemap_worker *worker, void *request, const ratemap *map,
                                 ratemap_worker_rule *rule, const char *client_cause)
{
    if (!client_cause && !(rule->flags & (RATEMAP_RULE_KEY | RATEMAP_RULE_HEADER_KEY)))
        return;
    http_counters_add(map->region.header, HTTP_KEY_FALLBACKS, 1);
    if (client_cause) {
        if (!worker->has_logged_client && !atomic_exchange(&worker->has_logged_client, true))
            worker_log(worker, RATEMAP_LOG_WARNING, request,
                       "clients share one key, because %s" MORE_FALLBACKS, client_cause);
    } else if (rule_mark_logged(rule, HAS_LOGGED_FALLBACK)) {
        worker_log(worker, RATEMAP_LOG_WARNING, request,
                   "%s%sthe key is the client's address, because the request has no value for the "
                   "configured key" MORE_FALLBACKS,
                   rule->origin ? rule->origin : "", rule->origin ? ": " : "");
    }
}

static uint64_t *lock_unsaved_counts(ratemap_worker *worker)
{
    rcu_writer_lock();
    if (worker->unsaved.process != process_serial())
        worker->unsaved = (struct unsaved_counts){.process = process_serial()};
    return worker->unsaved.counts;
}

void worker_count_failure(ratemap_worker *worker, const ratemap_worker_ref *ref, int status,
                          bool fails_closed)
{
    enum http_counter failed = fails_closed ? HTTP_FAILED_CLOSED : HTTP_FAILED_OPEN;
    enum http_counter counter = RATEMAP_IS_CLIENT_ERROR(status) ? HTTP_INVALID : failed;

    if (ref && status != RATEMAP_ERR_DESTROYED) {
        http_counters_add(ref->map->region.header, counter, 1);
        return;
    }
    lock_unsaved_counts(worker)[counter]++;
    rcu_writer_unlock();
}

void worker_save_counts(ratemap_worker *worker, const ratemap *map)
{
    uint64_t *counts = lock_unsaved_counts(worker);

    for (enum http_counter counter = 0; counter < HTTP_COUNTERS; counter++) {
        http_counters_add(map->region.header, counter, counts[counter]);
        counts[counter] = 0;
    }
    rcu_writer_unlock();
}
