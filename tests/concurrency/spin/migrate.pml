/* lib/engine/migrate.c and lib/region/catalog_publish.c. One key, with one slot in each table, is checked and
 * reset while a change moves it. Meanwhile its charges may expire under the old policy.
 *
 * Breaks: NO_FREEZE MISS_BELIEVED SOURCE_NOT_CHECKED CLAIMS_OUTLIVE_EXPIRY
 */
#include "slot.pml"

#define ATTEMPTS 2
#define KEY      1

#define BEFORE 0
#define MOVING 1
#define AFTER  2

#define OLD tables[0]
#define NEW tables[1]

Pair tables[2];
byte generation = BEFORE;
byte callers = 2;
bool has_expired;
byte charged; /* what the key has used, wherever that is kept */

/* Whoever finds nothing in the new table after an expiry may take the key for blank. */
inline judge(found)
{
    if
    :: has_expired && found == 0 -> charged = 0
    :: else -> assert(found == charged)
    fi
}

inline freeze()
{
    do
    :: load(source, OLD);
       if
       :: source.kind == CLAIMED -> d_step { swap(OLD, source, VACANT, 0, 0) }
#ifdef BREAK_NO_FREEZE
       :: source.kind == HELD -> d_step { set(OLD, FROZEN, KEY, source.state); source.kind = FROZEN; ok = true }
#else
       :: source.kind == HELD -> d_step { swap(OLD, source, FROZEN, KEY, source.state); source.kind = FROZEN }
#endif
       :: else -> ok = true
       fi;
       if
       :: ok -> break
       :: else
       fi
    od
}

/* Leaves `ok` set if `seen` is a secured claim. */
inline get_claim(table)
{
    if
    :: generation != view -> ok = false
    :: else ->
       if
       :: seen.kind == CLAIMED -> ok = true
       :: else -> claim(table, seen, KEY)
       fi
    fi;
#ifndef BREAK_MISS_BELIEVED
    ok = ok && generation == view /* (B) */
#endif
}

inline fill_claim()
{
    was_expired = has_expired;
#ifndef BREAK_SOURCE_NOT_CHECKED
    ok = SAME(OLD, source); /* (C) */
#endif
    d_step {
        if
        :: ok -> swap(NEW, seen, HELD, KEY, (was_expired -> 0 : source.state))
        :: else -> swap(NEW, seen, VACANT, 0, 0)
        fi;
        was_expired = false
    }
}

/* Leaves `ok` set unless the view has become stale. */
inline carry()
{
    freeze();
    do
    :: source.kind != FROZEN || !SAME(OLD, source) -> ok = true; break
    :: else ->
       was_expired = has_expired;
       load(seen, NEW);
       if
       :: seen.kind == HELD -> ok = true; break
#ifndef BREAK_CLAIMS_OUTLIVE_EXPIRY
       :: seen.kind == CLAIMED && was_expired -> d_step { swap(NEW, seen, VACANT, 0, 0) } /* (E) */
       :: seen.kind == VACANT && was_expired -> ok = true; break
#else
       :: seen.kind != HELD && was_expired -> ok = true; break
#endif
       :: else ->
          get_claim(NEW);
          if
          :: ok -> fill_claim()
          :: !ok && generation != view -> break
          :: else
          fi
       fi
    od;
    atomic {
        if
        :: ok && source.kind == FROZEN && SAME(OLD, source) -> OLD.kind = MOVED
        :: else
        fi;
        set(source, 0, 0, 0);
        set(seen, 0, 0, 0);
        was_expired = false
    }
}

inline charge(table, used)
{
    d_step {
        swap(table, seen, HELD, KEY, used + 1);
        if
        :: ok -> judge(used); charged++
        :: else
        fi
    }
}

inline decide(table)
{
    load(seen, table);
    if
    :: seen.kind == HELD && resets ->
       d_step { swap(table, seen, VACANT, 0, 0); charged = (ok -> 0 : charged) }
    :: seen.kind == HELD && !resets -> charge(table, seen.state)
    :: seen.kind != HELD && resets ->
       /* It has found nothing to forget, so no old charge may turn up later. */
       d_step { ok = generation == view; charged = (ok && NEW.kind != HELD && has_expired -> 0 : charged) }
    :: else ->
       get_claim(table);
       if
       :: ok -> charge(table, 0)
       :: else
       fi
    fi
}

proctype caller(bool resets)
{
    Pair source, seen;
    byte view, attempt;
    bool ok, was_expired;

    do
    :: ok || attempt == ATTEMPTS -> break
    :: else ->
       d_step { attempt++; view = generation; ok = true };
       if
       :: view == MOVING -> carry()
       :: else
       fi;
       if
       :: ok -> decide(tables[view != BEFORE])
       :: else
       fi;
       d_step { set(seen, 0, 0, 0); view = 0 }
    od;
    callers--
}

proctype changer()
{
    Pair source, seen;
    byte view = MOVING, kept;
    bool ok, was_expired;

    generation = MOVING;
    carry();
    do /* (D) */
    :: load(seen, NEW);
       if
       :: seen.kind == CLAIMED -> d_step { swap(NEW, seen, VACANT, 0, 0) }
       :: else -> ok = true
       fi;
       if
       :: ok -> break
       :: else
       fi
    od;
    generation = AFTER;
    d_step { set(OLD, VACANT, 0, 0) }; /* the hole */

end:
    d_step { callers == 0 -> kept = (NEW.kind == HELD -> NEW.state : 0); judge(kept) }
}

proctype expiry()
{
end:
    d_step { OLD.kind == FROZEN -> has_expired = true }
}

init
{
    atomic {
        if
        :: set(OLD, HELD, KEY, 1); charged = 1
        :: skip
        fi;
        run changer();
        if
        :: run expiry()
        :: skip
        fi;
        run caller(false);
        if
        :: run caller(false)
        :: run caller(true)
        fi
    }
}
