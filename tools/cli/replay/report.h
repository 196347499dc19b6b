/* The results of a simulation, shared by the text, JSON and HTML reports. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "json.h"
#include "replay/report_format.h"
#include "replay/simulation.h"

struct report {
    const struct traffic *traffic;
    const struct simulation *simulation;
    uint64_t skipped;
    int64_t first_ns, last_ns;

    const struct client **affected; /* most denied first */
    size_t affected_count;

    struct report_text *notes; /* differences from a real server */
    size_t note_count, note_capacity;
};

void report_init(struct report *report, const struct traffic *traffic,
                 const struct simulation *simulation, uint64_t skipped);
void report_free(struct report *report);

/* A part of report_init. */
void report_add_notes(struct report *report);

void report_print_text(const struct report *report);
void report_print_json(const struct report *report);

/* Adds the requests and clients that are denied, as numbers and as shares. */
void json_add_impact(json_object *object, struct impact impact, uint64_t clients);
