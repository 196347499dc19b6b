#include "http/host.h"

#include "http/header_value.h"
#include "http/spelling.h"

/* The host of "http://user@host/a", or empty text for any other form of target. */
static struct span host_of_target(struct span target)
{
    if (likely(target.length == 0 || target.start[0] == '/'))
        return span_of("");

    struct span scheme = span_cut(&target, ':');
    if (!span_is_made_of(scheme, "+-.") || !span_take(&target, "//"))
        return span_of("");

    struct span authority = span_head(target, span_find_any(target, "/?#\\"));
    while (span_find(authority, '@') < authority.length)
        span_cut(&authority, '@');
    return authority;
}

static NEVER_INLINE struct span agree(struct span host, struct span other,
                                      char buffer[RATEMAP_KEY_MAX])
{
    char spelled[RATEMAP_KEY_MAX];

    if (host.length == 0)
        return spell_host(other, buffer);
    return span_equals(host, spell_host(other, spelled)) ? host : (struct span){NULL, 0};
}

struct span host_find(const ratemap_http_request *request, char buffer[RATEMAP_KEY_MAX])
{
    struct span host = header_value(request, span_of("host"), buffer);
    struct span other = HAS_FIELD(request, host) ? span_from(request->host) : span_of("");

    if (other.length == 0)
        other = host_of_target(span_from(request->target));
    return host.start && unlikely(other.length > 0) ? agree(host, other, buffer) : host;
}
