/* lib/engine/migrate.c and lib/region/catalog_publish.c. One key, with one slot in each table, is
 * checked and reset while it migrates. Meanwhile its charges may expire under the old policy.
 *
 * Mutations: NO_FREEZE NO_GENERATION_RECHECK SOURCE_NOT_CHECKED CLAIMS_OUTLIVE_EXPIRY
 */
#include "slot.pml"

#define ATTEMPTS 2
#define KEY      1

#define BEFORE 0
#define MIGRATING 1
#define AFTER  2

#define OLD tables[0]
#define NEW tables[1]

Pair tables[2];
byte generation = BEFORE;
byte callers = 2;
bool has_expired;
byte charged; /* ghost state: the key's true usage */

/* After an expiry, a caller that finds nothing in the new table may treat the key as unused. */
inline check_usage(found)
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
       :: source.kind == CLAIMED -> d_step { cas(OLD, source, EMPTY, 0, 0) }
#ifdef MUTATE_NO_FREEZE
       :: source.kind == OCCUPIED -> d_step { set(OLD, FROZEN, KEY, source.state); source.kind = FROZEN; ok = true }
#else
       :: source.kind == OCCUPIED -> d_step { cas(OLD, source, FROZEN, KEY, source.state); source.kind = FROZEN }
#endif
       :: else -> ok = true
       fi;
       if
       :: ok -> break
       :: else
       fi
    od
}

/* Leaves `ok` set if `seen` is a confirmed claim. */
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
#ifndef MUTATE_NO_GENERATION_RECHECK
    ok = ok && generation == view /* (B) */
#endif
}

inline fill_claim()
{
    was_expired = has_expired;
#ifndef MUTATE_SOURCE_NOT_CHECKED
    ok = SAME(OLD, source); /* (C) */
#endif
    d_step {
        if
        :: ok -> cas(NEW, seen, OCCUPIED, KEY, (was_expired -> 0 : source.state))
        :: else -> cas(NEW, seen, EMPTY, 0, 0)
        fi;
        was_expired = false
    }
}

/* Leaves `ok` set unless the view has become stale. */
inline migrate()
{
    freeze();
    do
    :: source.kind != FROZEN || !SAME(OLD, source) -> ok = true; break
    :: else ->
       was_expired = has_expired;
       load(seen, NEW);
       if
       :: seen.kind == OCCUPIED -> ok = true; break
#ifndef MUTATE_CLAIMS_OUTLIVE_EXPIRY
       :: seen.kind == CLAIMED && was_expired -> d_step { cas(NEW, seen, EMPTY, 0, 0) } /* (E) */
       :: seen.kind == EMPTY && was_expired -> ok = true; break
#else
       :: seen.kind != OCCUPIED && was_expired -> ok = true; break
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
        cas(table, seen, OCCUPIED, KEY, used + 1);
        if
        :: ok -> check_usage(used); charged++
        :: else
        fi
    }
}

inline decide(table)
{
    load(seen, table);
    if
    :: seen.kind == OCCUPIED && resets ->
       d_step { cas(table, seen, EMPTY, 0, 0); charged = (ok -> 0 : charged) }
    :: seen.kind == OCCUPIED && !resets -> charge(table, seen.state)
    :: seen.kind != OCCUPIED && resets ->
       /* The reset found nothing, so no old charge may appear later. */
       d_step { ok = generation == view; charged = (ok && NEW.kind != OCCUPIED && has_expired -> 0 : charged) }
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
       :: view == MIGRATING -> migrate()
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

proctype reconfigurer()
{
    Pair source, seen;
    byte view = MIGRATING, kept;
    bool ok, was_expired;

    generation = MIGRATING;
    migrate();
    do /* (D) */
    :: load(seen, NEW);
       if
       :: seen.kind == CLAIMED -> d_step { cas(NEW, seen, EMPTY, 0, 0) }
       :: else -> ok = true
       fi;
       if
       :: ok -> break
       :: else
       fi
    od;
    generation = AFTER;
    d_step { set(OLD, EMPTY, 0, 0) }; /* the punched hole */

end:
    d_step { callers == 0 -> kept = (NEW.kind == OCCUPIED -> NEW.state : 0); check_usage(kept) }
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
        :: set(OLD, OCCUPIED, KEY, 1); charged = 1
        :: skip
        fi;
        run reconfigurer();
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
