/* What a trial found, in the terms that the terminal, JSON and the page share. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "number.h"
#include "replay/trial.h"

#define NOTES_MAX 40

struct phrase {
    char text[320];
};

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

/* "1,234,567" */
struct number_text format_count(uint64_t count);

/* "12.5%". Only none is "0%", and only all is "100%". */
struct number_text format_share(uint64_t part, uint64_t whole);

/* "1s", "15m" */
struct number_text format_period(int64_t ns);

/* N in the policy's period, as a policy file has it: "40/m". */
struct phrase format_limit(const struct tried_policy *policy, uint64_t n);

/* The limit that would spare the client; or "burst" or "queue" if only more of that would. */
struct phrase format_need(const struct tried_policy *policy, const struct client *client);

/* The settings that would do: "limit = 40/m", "limit = 9/s, or burst = 200". */
struct phrase format_sparing(const struct tried_policy *policy, size_t share);

/* The algorithm and the limit in plain words. */
struct phrase format_policy(const struct tried_policy *policy);
