/* lib/table/insert.h. Three callers insert two keys, while keys are reset or expire. A new key may
 * choose any slot that is not occupied, including another caller's claim.
 *
 * Mutations: NO_SECOND_SCAN DUPLICATE_KEPT CLAIM_IDS_REPEAT
 */
#include "slot.pml"

#define SLOTS    2
#define ATTEMPTS 2

Pair slots[SLOTS];
byte charged[3]; /* for each key, since it last left the table */

#define HOLDS(index, wanted) (slots[index].kind == OCCUPIED && slots[index].key == wanted)

/* The state that is replaced must have every charge in it, and (A) must hold afterwards. */
inline charge(index, seen, before)
{
    d_step {
        cas(slots[index], seen, OCCUPIED, key, before + 1);
        if
        :: ok -> assert(before == charged[key] && !HOLDS(1 - index, key)); charged[key]++
        :: else
        fi
    }
}

/* Leaves `ok` set if the claim may be given a state. */
inline confirm_claim()
{
    load(other, slots[1 - at]);
    if
    :: other.key == key && (other.kind == OCCUPIED || (other.kind == CLAIMED && at == 1)) ->
       d_step { cas(slots[at], mine, EMPTY, 0, 0); ok = false }
#ifndef MUTATE_DUPLICATE_KEPT
    :: other.key == key && other.kind == CLAIMED && at == 0 ->
       d_step { cas(slots[1], other, EMPTY, 0, 0) }
#endif
    :: else -> ok = true
    fi
}

proctype caller(byte key)
{
    Pair mine, other;
    byte at, attempt;
    bool ok;

    do
    :: ok || attempt == ATTEMPTS -> break
    :: else ->
       /* A nondeterministic choice covers every result of a probe. */
       atomic { attempt++; if :: at = 0 :: at = 1 fi };
       load(mine, slots[at]);
       if
       :: mine.kind == OCCUPIED && mine.key == key -> charge(at, mine, mine.state)
       :: mine.kind == OCCUPIED && mine.key != key
       :: else ->
          if
          :: mine.kind == CLAIMED && mine.key == key -> ok = true
          :: else -> claim(slots[at], mine, key)
          fi;
#ifndef MUTATE_NO_SECOND_SCAN
          if
          :: ok -> confirm_claim()
          :: else
          fi;
#endif
          if
          :: ok -> charge(at, mine, 0)
          :: else
          fi
       fi;
       d_step { set(mine, 0, 0, 0); set(other, 0, 0, 0); at = 0 }
    od
}

proctype remover()
{
    byte at;

end:
    atomic {
        if
        :: slots[0].kind == OCCUPIED -> at = 0
        :: slots[1].kind == OCCUPIED -> at = 1
        fi;
        charged[slots[at].key] = 0;
        set(slots[at], EMPTY, 0, 0);
        at = 0
    }
}

init
{
    atomic {
        run caller(1);
        run caller(1);
        if
        :: run caller(1)
        :: run caller(2)
        fi;
        run remover()
    }
}
