/* The steps of inserting a key: probe its groups, choose a slot, claim it and confirm the claim.
 * The caller decides which keys are live, and finally replaces the claim with the key's first state
 * by a CAS. */
#pragma once

#include "table/table.h"

enum { CANDIDATES = 2 * GROUP_SLOTS };

/* A copy of the slots that a key may use, with the primary group first. */
struct probe {
    struct slot_ref places[CANDIDATES];
    bool live[CANDIDATES]; /* false until the caller sets it */
};

void probe_read(struct probe *probe, const struct table *table, uint64_t fingerprint);
bool probe_is_unchanged(const struct probe *probe);

/* These return NULL if there is none. */
const struct slot_ref *probe_find(const struct probe *probe, uint64_t fingerprint,
                                  enum slot_kind kind);
const struct slot_ref *probe_choose_free(const struct probe *probe);
const struct slot_ref *probe_find_any_claim(const struct probe *probe);

/* Claims the slot if it is still as seen, and updates `ref`. */
bool table_claim(const struct table *table, uint64_t fingerprint, struct slot_ref *ref);

/* Whether a claim, by any process, may now receive a state. If not, restart the insertion. */
bool table_confirm_claim(const struct table *table, uint64_t fingerprint, struct slot_ref claim);
