/* Writes a plan as a commented policy file. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "output.h"
#include "replay/timestamp.h"
#include "suggest/plan.h"

#define COMMENT_COLUMNS 96

__attribute__((format(printf, 2, 3))) static void write_comment(FILE *file, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    for (const char *rest = text; *rest; rest += *rest == ' ') {
        const char *gap =
            strlen(rest) > COMMENT_COLUMNS ? memrchr(rest, ' ', COMMENT_COLUMNS) : NULL;
        int length = (int)(gap ? (size_t)(gap - rest) : strlen(rest));

        fprintf(file, "# %.*s\n", length, rest);
        rest += length;
    }
}

static void write_heading(FILE *file, const struct plan *plan)
{
    write_comment(file, "Written by `ratemap suggest`, from a log of %s to %s UTC.",
                  timestamp_format(plan->first_ns, TIMESTAMP_FULL).text,
                  timestamp_format(plan->last_ns, TIMESTAMP_FULL).text);
    write_comment(file, "This file would deny %s.",
                  format_denials(plan->impact, plan->clients).text);
    if (plan->skipped > 0)
        write_comment(file, "Invalid lines that were skipped: %s.",
                      format_count(plan->skipped).text);
    fputs("#\n", file);
    write_comment(file,
                  "Each policy has dry_run, so it counts denials but admits every request. Watch "
                  "`ratemap top` and `ratemap denials`, and then remove dry_run to enforce it.");
    for (size_t i = 0; i < plan->note_count; i++) {
        fputs("#\n", file);
        write_comment(file, "Note: %s.", plan->notes[i].text);
    }

    fputs("\n[ratemap]\nregion = site\n", file);
    write_comment(file, "If the server's workers run as another user, give them access:");
    fputs("# mode  = 0660\n# group = www-data\n", file);
    for (size_t i = 0; i < plan->proxy_count; i++)
        fprintf(file, "%s%s%s", i == 0 ? "\n[http]\ntrusted_proxies = " : ", ", plan->proxies[i],
                i + 1 == plan->proxy_count ? "\n" : "");
}

static const char *const purposes[] = {
    [FOR_LOGIN] = "A login-like path, where a strict limit slows guessing.",
    [FOR_ASSETS] = "Folders of static files. A page loads many at once, so this limit is generous.",
    [FOR_BUSY_PATH] = "One of the busiest paths.",
    [FOR_THE_REST] = "Every other request.",
};

static void write_policy(FILE *file, const struct planned_policy *policy)
{
    const char *period = policy->role == FOR_LOGIN ? "15m" : "m";

    fputc('\n', file);
    write_comment(file, "%s", purposes[policy->role]);
    if (policy->has_many_files)
        write_comment(file, "Many of these are for static files among the pages, so the limit "
                            "leaves room for them.");
    write_comment(file, "This limit would deny %s.",
                  format_denials(policy->impact, policy->clients).text);
    if (policy->stays_strict)
        write_comment(file,
                      "It stays strict, because the clients that it denies look like guessers.");
    write_comment(file, "Clients in the busiest hour, from which keys is sized: %s.",
                  format_count(policy->clients_in_an_hour).text);
    fprintf(file,
            "[policy %s]\nalgorithm = %s\nlimit     = %" PRIu64 "/%s\nkeys      = %" PRIu64
            "\ndry_run   = true\n",
            policy->name, policy_algorithm(policy), policy->limit, period, policy->keys);
}

static void write_refund(FILE *file, const struct planned_route *route)
{
    if (route->refunds)
        write_comment(file,
                      "In the log, this status seems to mean success, so only failures count. "
                      "Check that a wrong password never gets it.");
    else if (route->success)
        write_comment(file, "If only a successful login redirects, this counts only the failures:");
    else
        write_comment(file, "To count only failures, list the statuses of a successful login in "
                            "refund_on. The log does not tell them apart.");
    if (route->success)
        fprintf(file, "%srefund_on = %s\n", route->refunds ? "" : "# ", route->success);
}

static void write_route(FILE *file, const struct planned_route *route)
{
    fprintf(file, "\n[route %s]\nmatch = %s\napply = %s by ip\n", route->name, route->match,
            route->policy->name);
    if (route->checks_password)
        write_refund(file, route);
}

char *plan_text(const struct plan *plan)
{
    struct text_buffer buffer;

    if (text_buffer_open(&buffer)) {
        write_heading(buffer.file, plan);
        for (const struct planned_route *route = plan->routes;
             route < plan->routes + plan->route_count; route++) {
            if (route == plan->routes || route->policy != route[-1].policy)
                write_policy(buffer.file, route->policy);
            write_route(buffer.file, route);
        }
    }
    if (text_buffer_close(&buffer))
        return buffer.text;
    free(buffer.text);
    return NULL;
}
