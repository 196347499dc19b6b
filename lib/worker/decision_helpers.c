/* Public helpers for costs and decisions, which need no worker. */
#include <errno.h>
#include <float.h>
#include <locale.h>
#include <ratemap.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

static bool parse_decimal(const char *text, size_t length, double *cost)
{
    char *end;

    /* strtod alone would accept spaces, a minus sign, hexadecimal, "inf" and "nan". */
    if (strspn(text, "0123456789.eE+-") != length || text[0] == '-')
        return false;

    /* A script that runs inside the server may have changed the decimal point. */
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!locale)
        return false;
    errno = 0;
    *cost = strtod_l(text, &end, locale);
    if (*cost == 0 && errno == ERANGE)
        *cost = DBL_MIN; /* too small for a double, but not free */
    freelocale(locale);
    return end == text + length && *cost <= DBL_MAX;
}

bool ratemap_parse_cost(ratemap_text text, double *cost)
{
    char buffer[64];

    if (!text.start || text.length == 0 || !cost)
        return false;

    char *copy = text.length < sizeof buffer ? buffer : malloc(text.length + 1);
    if (!copy)
        return false;
    memcpy(copy, text.start, text.length);
    copy[text.length] = '\0';
    bool ok = parse_decimal(copy, text.length, cost);
    if (copy != buffer)
        free(copy);
    return ok;
}

/* The policy alone is not enough, because it may be checked with several keys. */
size_t ratemap_decision_source(const ratemap_decision *out, const ratemap_decision *each,
                               size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (each[i].policy == out->policy && each[i].remaining == out->remaining &&
            each[i].retry_after_ns == out->retry_after_ns)
            return i;
    }
    return 0;
}

void ratemap_decision_age(ratemap_decision *decision, int64_t elapsed_ns)
{
    int64_t *reset = &decision->reset_after_ns, *more = &decision->more_after_ns;

    if (elapsed_ns <= 0)
        return;
    *reset = *reset > elapsed_ns ? *reset - elapsed_ns : 0;
    *more = *more > elapsed_ns ? *more - elapsed_ns : 0;
}

void ratemap_decision_wait(ratemap_decision *decision)
{
    if (decision->delay_ns <= 0)
        return;

    struct timespec left = timespec_of((uint64_t)decision->delay_ns);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
    ratemap_decision_age(decision, decision->delay_ns);
}

/* A policy and key that were given twice share one permit, which belongs to the first. */
static bool owns_permit(const ratemap_decision *each, const ratemap_decision *own)
{
    if (!own->permit.opaque[0] && !own->permit.opaque[1])
        return false;
    for (const ratemap_decision *earlier = each; earlier < own; earlier++) {
        if (earlier->policy == own->policy &&
            memcmp(&earlier->permit, &own->permit, sizeof own->permit) == 0)
            return false;
    }
    return true;
}

size_t ratemap_count_permits(const ratemap_decision *each, size_t count)
{
    size_t permits = 0;

    for (size_t i = 0; i < count; i++)
        permits += owns_permit(each, &each[i]);
    return permits;
}

static int for_each_permit(const ratemap_decision *each, size_t count,
                           int (*action)(ratemap_policy *, ratemap_permit))
{
    size_t permits = 0, held = 0;

    for (size_t i = 0; i < count; i++) {
        if (owns_permit(each, &each[i])) {
            permits++;
            held += action(each[i].policy, each[i].permit) == RATEMAP_OK;
        }
    }
    return permits > 0 && held == permits ? RATEMAP_OK : RATEMAP_DENIED;
}

int ratemap_release_all(const ratemap_decision *each, size_t count)
{
    return for_each_permit(each, count, ratemap_release);
}

int ratemap_renew_all(const ratemap_decision *each, size_t count)
{
    return for_each_permit(each, count, ratemap_renew);
}
