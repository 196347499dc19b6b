#include "http/conditions.h"

#include "http/host.h"

/* Only the last value counts, because a proxy appends its value to any that the client sent. A
 * server may have joined the lines with commas. */
static bool when_holds(const struct condition *when, const ratemap_http_request *request)
{
    struct span wanted = span_of(when->value), last = header_last(request, when->header.name);

    if (last.length < wanted.length)
        return false;

    size_t start = last.length - wanted.length;
    struct span before = span_trim(span_head(last, start));
    return memcmp(last.start + start, wanted.start, wanted.length) == 0 &&
           (before.length == 0 || before.start[before.length - 1] == ',');
}

static NEVER_INLINE bool host_matches(const struct globs *hosts,
                                      const ratemap_http_request *request, bool *has_two_hosts)
{
    char buffer[RATEMAP_KEY_MAX];
    struct span host = host_find(request, buffer);

    *has_two_hosts |= !host.start;
    return host.start && globs_match(hosts, host);
}

/* Any line may match, so that a second line does not hide the first. */
static bool user_agent_matches(const struct globs *user_agents, const ratemap_http_request *request)
{
    struct header_lines lines = {request, "user-agent", 0};
    bool is_missing = true;

    for (struct span line; header_next(&lines, &line);) {
        if (line.length > 0 && globs_match(user_agents, line))
            return true;
        is_missing &= line.length == 0;
    }
    return is_missing && globs_match(user_agents, span_of(NO_USER_AGENT));
}

bool conditions_hold(const struct route *route, const ratemap_http_request *request,
                     const struct client *client, bool *has_two_hosts)
{
    return (!route->has_from || networks_contain(&route->from, &client->address)) &&
           (!route->when.value[0] || (client->is_via_proxy && when_holds(&route->when, request))) &&
           (route->hosts.count == 0 || host_matches(&route->hosts, request, has_two_hosts)) &&
           (route->user_agents.count == 0 || user_agent_matches(&route->user_agents, request));
}
