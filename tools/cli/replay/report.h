/* What a trial found, for the terminal, JSON and the page. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "replay/report_format.h"
#include "replay/simulation.h"

#define NOTES_MAX 40

struct report {
    const struct traffic *traffic;
    const struct trial *trial;
    uint64_t skipped;
    int64_t first_ns, last_ns;

    const struct client **hit; /* the most denied first */
    size_t hit_count;

    struct phrase notes[NOTES_MAX]; /* where the trial differs from what a server would do */
    size_t note_count;
};

void report_make(struct report *report, const struct traffic *traffic, const struct trial *trial,
                 uint64_t skipped);
void report_free(struct report *report);

void report_print(const struct report *report);
void report_print_json(const struct report *report);
