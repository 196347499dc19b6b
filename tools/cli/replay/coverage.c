#include "replay/coverage.h"

#include <ctype.h>
#include <stdlib.h>

#include "replay/alloc.h"
#include "replay/text.h"

static void add_need(struct coverage *coverage, size_t route, enum need_kind kind,
                     ratemap_text name)
{
    struct route_need need = {.route = route, .kind = kind};

    if (name.length == 0 || name.length >= sizeof need.name)
        return;
    memcpy(need.name, name.start, name.length);
    for (size_t i = coverage->unmet_count; i > 0 && coverage->unmet[i - 1].route == route; i--) {
        if (coverage->unmet[i - 1].kind == kind && text_is(name, coverage->unmet[i - 1].name))
            return;
    }
    coverage->unmet = array_reserve(coverage->unmet, &coverage->unmet_capacity,
                                    coverage->unmet_count + 1, sizeof need);
    coverage->unmet[coverage->unmet_count++] = need;
}

static void add_key_parts(struct coverage *coverage, size_t route, enum need_kind kind,
                          const char *prefix, const char *limits)
{
    const char *end = limits + strcspn(limits, ";");

    for (const char *at = limits; (at = strstr(at, prefix)) && at < end;) {
        ratemap_text name = {at + strlen(prefix), strcspn(at + strlen(prefix), "+,;) ")};
        at = name.start + name.length;
        if (*at || strcmp(at - 3, "...") != 0)
            add_need(coverage, route, kind, name);
    }
}

/* The summary has the form "match GET POST /a; apply p by cookie:id+query:user; ...". If it is too
 * long, it ends with "...". */
void coverage_add_route(struct coverage *coverage, size_t index, const char *summary)
{
    const char *start = summary + strlen("match "), *path = strstr(start - 1, " /");
    ratemap_text methods = {start, path && path > start ? (size_t)(path - start) : 0};

    if (!text_is(methods, "ANY") && !text_is(methods, "ALL"))
        add_need(coverage, index, NEED_METHOD, methods);

    const char *apply = strstr(summary, "; apply ");
    if (apply) {
        add_key_parts(coverage, index, NEED_COOKIE, "cookie:", apply + 1);
        add_key_parts(coverage, index, NEED_PARAMETER, "query:", apply + 1);
    }
}

/* The library may ask for one header with each of "?", "-" and "_" in its name. */
static char plain_letter(char letter)
{
    if (letter == '?' || letter == '_')
        return '-';
    return letter;
}

static bool is_usage_of(const struct header_usage *usage, const char *name)
{
    size_t at = 0;

    while (name[at] && usage->name[at] == plain_letter(name[at]))
        at++;
    return !usage->name[at] && (!name[at] || at == sizeof usage->name - 1);
}

/* Returns false unless `cors` reads the header. A preflight has neither of those for a body. */
static bool count_preflight_header(struct coverage *coverage, const char *name, bool is_found)
{
    if (strcmp(name, "content-length") == 0 || strcmp(name, "transfer-encoding") == 0)
        return true;

    bool is_method = strcmp(name, "access-control-request-method") == 0;
    if (!is_method && strcmp(name, "origin") != 0)
        return false;
    coverage->has_preflight |= is_method && is_found;
    coverage->unclear_preflights += !is_found;
    return true;
}

void coverage_set_client_header(struct coverage *coverage, const char *name)
{
    for (size_t i = 0; name[i] && i < sizeof coverage->client_header - 1; i++)
        coverage->client_header[i] = plain_letter(name[i]);
}

void coverage_count_header(struct coverage *coverage, const struct log_entry *entry,
                           const char *name, const struct logged_header *header)
{
    struct header_usage *usage = coverage->headers, *end = usage + coverage->header_count;

    if (text_is(entry->method, "OPTIONS") && count_preflight_header(coverage, name, header != NULL))
        return;
    while (usage < end && !is_usage_of(usage, name))
        usage++;
    if (usage == coverage->headers + USED_HEADERS_MAX)
        return;
    if (usage == end) {
        for (size_t i = 0; name[i] && i < sizeof usage->name - 1; i++)
            usage->name[i] = plain_letter(name[i]);
        coverage->header_count++;
    }
    usage->lookups++;
    usage->found += header || (strcmp(name, "host") == 0 && log_entry_target_has_host(entry));
    usage->by_server_name += header && header->kind == HEADER_SERVER_NAME;
    usage->by_position += header && header->kind == HEADER_BY_POSITION;
}

static bool lists_method(const char *methods, ratemap_text method)
{
    for (const char *at = methods; *at; at += *at == ' ') {
        size_t length = strcspn(at, " ");
        if (length == method.length && strncasecmp(at, method.start, length) == 0)
            return true;
        at += length;
    }
    return false;
}

/* Finds "NAME=" at the start of the text, or after one of the `separators`. */
static bool has_pair(ratemap_text text, const char *name, const char *separators)
{
    for (size_t at = 0; at + strlen(name) < text.length; at++) {
        if ((at == 0 || strchr(separators, text.start[at - 1])) &&
            text_starts_with(text_from(text, at), name) && text.start[at + strlen(name)] == '=')
            return true;
    }
    return false;
}

static bool has_cookie(struct log_entry *entry, const char *name)
{
    const struct logged_header *header;

    for (size_t cursor = 0; (header = log_entry_next_header(entry, "cookie", &cursor));) {
        if (has_pair(header->value, name, "; "))
            return true;
    }
    return false;
}

static bool is_met(const struct route_need *need, struct log_entry *entry, size_t route)
{
    if (need->kind == NEED_METHOD)
        return need->route == route || lists_method(need->name, entry->method);
    return need->route == route &&
           (need->kind == NEED_COOKIE ? has_cookie(entry, need->name)
                                      : has_pair(entry->target, need->name, "?&"));
}

/* The name goes into a note, which is plain text. */
static void keep_first_name(struct coverage *coverage, ratemap_text name)
{
    for (size_t i = 0; i < name.length && i < sizeof coverage->first_named_peer - 1; i++)
        coverage->first_named_peer[i] =
            (char)(isprint((unsigned char)name.start[i]) ? name.start[i] : '?');
}

void coverage_count_match(struct coverage *coverage, struct log_entry *entry, size_t route)
{
    size_t kept = 0;

    for (size_t i = 0; i < coverage->unmet_count; i++) {
        if (!is_met(&coverage->unmet[i], entry, route) && kept++ != i)
            coverage->unmet[kept - 1] = coverage->unmet[i];
    }
    coverage->unmet_count = kept;
}

void coverage_count_request(struct coverage *coverage, const struct log_entry *entry)
{
    coverage->has_method |= entry->method.length > 0;
    coverage->has_target |= entry->target.length > 0;
    if (entry->peer_header && coverage->header_peers++ == 0)
        coverage->peer_header = entry->peer_header;
    if (entry->has_named_peer && coverage->named_peers++ == 0)
        keep_first_name(coverage, entry->peer.length > 0 ? entry->peer : TEXT_OF("-"));
}

void coverage_free(struct coverage *coverage)
{
    free(coverage->unmet);
}
