/* A slot of lib/table/table.h, for one key or several. The epoch is left out, which only allows
 * more behaviours. A caller that dies or stops is modelled by Spin never running it again: every
 * statement is always executable, and each assertion must hold whichever callers have stopped.
 */
#define EMPTY  0
#define CLAIMED 1
#define OCCUPIED    2
#define FROZEN  3
#define MOVED   4

typedef Pair {
    byte kind;
    byte key;
    byte state
};

byte next_claim_id = 100; /* unlike any state */

#define SAME(a, b) (a.kind == b.kind && a.key == b.key && a.state == b.state)

inline set(pair, new_kind, new_key, new_state)
{
    pair.kind = new_kind;
    pair.key = new_key;
    pair.state = new_state
}

/* The read may be torn. */
inline load(seen, slot)
{
    d_step { seen.kind = slot.kind; seen.key = slot.key };
    seen.state = slot.state
}

/* Use it inside a d_step. Sets the caller's `ok`. */
inline cas(slot, seen, new_kind, new_key, new_state)
{
    ok = SAME(slot, seen);
    if
    :: ok -> set(slot, new_kind, new_key, new_state)
    :: else
    fi
}

/* Updates `seen`. */
inline claim(slot, seen, claimant)
{
    d_step {
        cas(slot, seen, CLAIMED, claimant, next_claim_id);
        if
        :: ok -> set(seen, CLAIMED, claimant, next_claim_id);
#ifndef MUTATE_CLAIM_IDS_REPEAT
           next_claim_id++
#endif
        :: else
        fi
    }
}
