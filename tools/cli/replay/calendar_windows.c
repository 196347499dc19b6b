#include "replay/calendar_windows.h"

#include <stdlib.h>

#include "output.h"
#include "replay/alloc.h"

/* A charge of 1 under a limit of 1 lasts until the end of its window. */
uint64_t *calendar_window_ends(const struct traffic *traffic, const ratemap_policy_info *info,
                               size_t *count)
{
    char text[256];
    ratemap_error error;
    uint64_t *ends = NULL;
    size_t capacity = 0;

    snprintf(text, sizeof text,
             "[ratemap]\ndenial_log = off\n[policy p]\nalgorithm = fixed-window\nlimit = 1/%s\n"
             "timezone = %s\nkeys = 1\n",
             info->calendar, info->timezone);

    ratemap *map = ratemap_open_text(text, &error);
    if (!map) {
        print_error("cannot compute the calendar windows: %s", error.message);
        return NULL;
    }
    *count = 0;
    for (size_t i = 0; i < traffic->request_count; i++) {
        int64_t time_ns = traffic->requests[i].time_ns;
        ratemap_decision decision;

        if (*count > 0 && (uint64_t)time_ns < ends[*count - 1])
            continue;
        ratemap_charge_at(ratemap_policy_at(map, 0), "k", 1, 1, time_ns, &decision);
        ends = array_reserve(ends, &capacity, *count + 1, sizeof *ends);
        ends[(*count)++] = (uint64_t)time_ns + (uint64_t)decision.reset_after_ns;
    }
    ratemap_close(map);
    return ends;
}
