/* The denial log: who was denied, by which policy, why and when, in fixed space. */
#pragma once

#include "counters/denial_budget.h"

#define LOGGED_KEY_BYTES 88

struct denial_log {
    struct denial_area *area; /* NULL if the region has none */
    uint64_t entries;
};

/* What an entry holds besides its tally. This struct is part of the region format. */
struct denial_details {
    uint64_t first_ns;
    uint32_t policy;     /* its id, or 0 for a banned address */
    uint32_t key_length; /* 0 if only the digest is known */
    char key[LOGGED_KEY_BYTES];
};

struct logged_denial {
    uint64_t fingerprint; /* the key's, mixed with the policy's salt */
    ratemap_reason reason;
    uint64_t last_ns;
    uint64_t count;
    struct denial_details details;
};

/* Adds to the entry for these denials, or creates one. A new entry's `count` is at most 1 unless
 * `is_exact`, so that one denial in a flood is never shown as 256. */
void denial_log_add(struct denial_log log, const struct logged_denial *denial, bool is_exact);

/* Returns false if the entry is empty, or is being written. */
bool denial_log_read(struct denial_log log, uint64_t index, struct logged_denial *denial);

/* Removes a policy's entries. */
void denial_log_erase(struct denial_log log, uint32_t policy);
