/* The reasons to doubt a plan. A note goes into the file, so it never quotes the log. */
#include <stdarg.h>

#include "suggest/plan.h"

#define FEW_REQUESTS 1000
#define FEW_CLIENTS  1000
#define NS_PER_DAY   (86400 * NS_PER_SECOND)

#define PROXY_ADVICE                                                                               \
    "set trusted_proxies under [http], and give --log-format with $remote_addr for the field "     \
    "that has the real client"

__attribute__((format(printf, 2, 3))) static void add_note(struct plan *plan, const char *format,
                                                           ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(plan->notes[plan->note_count++].text, sizeof plan->notes->text, format, arguments);
    va_end(arguments);
}

static void note_proxies(struct plan *plan)
{
    uint64_t requests = plan->impact.requests, most = requests - requests / 5;

    if (plan->proxy_count > 0)
        add_note(plan,
                 "some private addresses sent X-Forwarded-For, so they are in trusted_proxies; "
                 "check that they are your proxies");
    if (plan->from_other_proxies > requests / 2)
        add_note(plan,
                 "most requests have X-Forwarded-For, so they seem to come through a proxy or "
                 "CDN, and these limits would apply to its addresses; " PROXY_ADVICE);
    else if (plan->busiest_client_requests >= most && requests > 1)
        add_note(plan,
                 "%s of the requests are from one address; if that is a proxy, all its clients "
                 "would share one limit, so " PROXY_ADVICE,
                 format_percent(plan->busiest_client_requests < requests
                                    ? plan->busiest_client_requests
                                    : requests,
                                requests)
                     .text);
    else if (plan->private_requests >= most)
        add_note(plan,
                 "most requests are from private addresses; if those are proxies, their clients "
                 "would share limits, so " PROXY_ADVICE);
}

static void note_fields(struct plan *plan, const struct sample *sample)
{
    const struct coverage *coverage = &sample->coverage;

    if (coverage->header_peers > 0)
        add_note(plan,
                 "%s requests have no peer address, so the header %s gave their client; a server "
                 "does the same only with trusted_proxies under [http]",
                 format_count(coverage->header_peers).text, coverage->peer_header);
    if (coverage->named_peers > 0)
        add_note(plan,
                 "the client of %s requests is a name, and not an address; if the address is in "
                 "another field, give --log-format",
                 format_count(coverage->named_peers).text);
    if (!coverage->has_target)
        add_note(plan, "no line has a path, so there is only one route; if the log has paths, give "
                       "--log-format");
    if (sample->denied_live > 0)
        add_note(plan,
                 "%s requests have status 429, so another limit has already shaped this traffic",
                 format_count(sample->denied_live).text);
}

void plan_add_notes(struct plan *plan, const struct sample *sample)
{
    note_proxies(plan);
    note_fields(plan, sample);
    if (plan->impact.requests < FEW_REQUESTS)
        add_note(plan, "the log has fewer than 1,000 requests, so these limits are only a guess; "
                       "give a day of traffic or more");
    else if (plan->last_ns - plan->first_ns < NS_PER_DAY / 2)
        add_note(plan, "the log covers less than 12 hours, so it may miss the busiest time of day");
    if (plan->impact.requests >= FEW_REQUESTS && plan->clients < FEW_CLIENTS)
        add_note(plan, "with fewer than 1,000 clients, 99.9%% means all of them, so the limits for "
                       "pages admit even an abusive one; `ratemap replay` shows lower limits");
}
