#include "decision_text.h"

#include <math.h>
#include <stdio.h>

#include "number.h"

enum rounding { ROUND_NEAREST = NS_PER_MS / 2, ROUND_UP = NS_PER_MS - 1 };

/* Prints whole milliseconds. A retry time is rounded up, so that a retry is never too early. */
static void print_wait(const char *label, int64_t ns, enum rounding rounding)
{
    if (ns > 0 && ns < INT64_MAX - NS_PER_MS)
        ns = (ns + rounding) / NS_PER_MS * NS_PER_MS;
    if (ns > 0)
        printf(", %s %ss", label, format_seconds(ns).text);
}

/* floor(amount * 1000) can be one too low because of rounding error, so compare the quotient. */
double floor_to_thousandth(double amount)
{
    double nearest = round(amount * 1000);
    return (nearest / 1000 > amount ? nearest - 1 : nearest) / 1000;
}

void print_decision(const ratemap_decision *decision, const char *verb, bool shows_policy)
{
    fputs(verb, stdout);
    if (decision->reason != RATEMAP_REASON_OK)
        printf(" (%s)", ratemap_reason_name(decision->reason));
    if (isinf(decision->limit))
        fputs(": unlimited", stdout);
    else
        printf(": %s of %s remaining", format_amount(floor_to_thousandth(decision->remaining)).text,
               format_amount(decision->limit).text);
    if (shows_policy)
        printf(" in %s", ratemap_policy_name(decision->policy));
    if (decision->debt > 0)
        printf(", %s in debt", format_amount(-floor_to_thousandth(-decision->debt)).text);
    if (decision->reason == RATEMAP_REASON_BANNED && decision->retry_after_ns == RATEMAP_NEVER)
        fputs(", until unbanned", stdout);
    print_wait("retry after", decision->retry_after_ns, ROUND_UP);
    print_wait("delay", decision->delay_ns, ROUND_NEAREST);
    print_wait("reset after", decision->reset_after_ns, ROUND_NEAREST);
}
