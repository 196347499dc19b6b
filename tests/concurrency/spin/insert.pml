/* lib/table/insert.c. Three callers insert two keys, while keys are reset or expire. A newcomer may
 * pick any slot that holds no key, another's claim included.
 *
 * Breaks: NO_SECOND_SCAN RIVAL_LEFT_STANDING TICKETS_REPEAT
 */
#include "slot.pml"

#define SLOTS    2
#define ATTEMPTS 2

Pair slots[SLOTS];
byte charged[3]; /* for each key, since it last left the table */

#define HOLDS(index, wanted) (slots[index].kind == HELD && slots[index].key == wanted)

/* The state that is replaced must have every charge in it, and (A) must hold afterwards. */
inline charge(index, seen, before)
{
    d_step {
        swap(slots[index], seen, HELD, key, before + 1);
        if
        :: ok -> assert(before == charged[key] && !HOLDS(1 - index, key)); charged[key]++
        :: else
        fi
    }
}

/* Leaves `ok` set if the claim may be given a state. */
inline secure()
{
    load(other, slots[1 - at]);
    if
    :: other.key == key && (other.kind == HELD || (other.kind == CLAIMED && at == 1)) ->
       d_step { swap(slots[at], mine, VACANT, 0, 0); ok = false }
#ifndef BREAK_RIVAL_LEFT_STANDING
    :: other.key == key && other.kind == CLAIMED && at == 0 ->
       d_step { swap(slots[1], other, VACANT, 0, 0) }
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
       /* Picking blindly allows all that a survey could lead to. */
       atomic { attempt++; if :: at = 0 :: at = 1 fi };
       load(mine, slots[at]);
       if
       :: mine.kind == HELD && mine.key == key -> charge(at, mine, mine.state)
       :: mine.kind == HELD && mine.key != key
       :: else ->
          if
          :: mine.kind == CLAIMED && mine.key == key -> ok = true
          :: else -> claim(slots[at], mine, key)
          fi;
#ifndef BREAK_NO_SECOND_SCAN
          if
          :: ok -> secure()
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

proctype leaver()
{
    byte at;

end:
    atomic {
        if
        :: slots[0].kind == HELD -> at = 0
        :: slots[1].kind == HELD -> at = 1
        fi;
        charged[slots[at].key] = 0;
        set(slots[at], VACANT, 0, 0);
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
        run leaver()
    }
}
