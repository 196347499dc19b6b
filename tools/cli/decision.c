#include "decision.h"

#include <math.h>
#include <stdio.h>

#include "number.h"

enum rounding { TO_NEAREST = NS_PER_MS / 2, UPWARDS = NS_PER_MS - 1 };

/* In whole milliseconds. A retry time is rounded upwards, so that it stays true. */
static void print_wait(const char *label, int64_t ns, enum rounding rounding)
{
    if (ns > 0 && ns < INT64_MAX - NS_PER_MS)
        ns = (ns + rounding) / NS_PER_MS * NS_PER_MS;
    if (ns > 0)
        printf(", %s %ss", label, format_seconds(ns).text);
}

/* The product can fall just short of a whole thousandth that the amount is; the quotient cannot. */
static double thousandths_down(double amount)
{
    double nearest = round(amount * 1000);
    return (nearest / 1000 > amount ? nearest - 1 : nearest) / 1000;
}

void print_decision(const ratemap_decision *decision, const char *verb, bool names_policy)
{
    fputs(verb, stdout);
    if (decision->reason != RATEMAP_REASON_OK)
        printf(" (%s)", ratemap_reason_name(decision->reason));
    printf(": %s of %s remaining", format_amount(thousandths_down(decision->remaining)).text,
           format_amount(decision->limit).text);
    if (names_policy)
        printf(" in %s", ratemap_policy_name(decision->policy));
    if (decision->debt > 0)
        printf(", %s in debt", format_amount(-thousandths_down(-decision->debt)).text);
    print_wait("retry after", decision->retry_after_ns, UPWARDS);
    print_wait("delay", decision->delay_ns, TO_NEAREST);
    print_wait("reset after", decision->reset_after_ns, TO_NEAREST);
    putchar('\n');
}
