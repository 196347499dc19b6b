/* Getting a slot for a key: survey, choose, claim, secure. The caller judges which keys are live,
 * and ends by swapping the key's first state into the claim.
 */
#pragma once

#include "table/table.h"

enum { CANDIDATES = 2 * GROUP_SLOTS };

/* The slots where a key may live, its home group first. */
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

/* Takes the slot from whatever it was seen to hold, and updates `place`. */
bool table_claim(const struct table *table, uint64_t fingerprint, struct slot_ref *place);

/* Whether the claim, the caller's or another's, may now be given a state. If not, start again. */
bool table_confirm_claim(const struct table *table, uint64_t fingerprint, struct slot_ref claim);
