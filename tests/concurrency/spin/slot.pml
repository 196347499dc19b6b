/* A slot of lib/table/table.h, for one key or several. The epoch is left out, which only adds to
 * what can happen. A caller that dies or stops is one that Spin does not run again: every statement
 * is always executable, and each assertion must hold whoever has stopped.
 */
#define VACANT  0
#define CLAIMED 1
#define HELD    2
#define FROZEN  3
#define MOVED   4

typedef Pair {
    byte kind;
    byte key;
    byte state
};

byte tickets = 100; /* unlike any state */

#define SAME(a, b) (a.kind == b.kind && a.key == b.key && a.state == b.state)

inline set(pair, new_kind, new_key, new_state)
{
    pair.kind = new_kind;
    pair.key = new_key;
    pair.state = new_state
}

/* May tear. */
inline load(seen, slot)
{
    d_step { seen.kind = slot.kind; seen.key = slot.key };
    seen.state = slot.state
}

/* Use it inside a d_step. Sets the caller's `ok`. */
inline swap(slot, seen, new_kind, new_key, new_state)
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
        swap(slot, seen, CLAIMED, claimant, tickets);
        if
        :: ok -> set(seen, CLAIMED, claimant, tickets);
#ifndef BREAK_TICKETS_REPEAT
           tickets++
#endif
        :: else
        fi
    }
}
