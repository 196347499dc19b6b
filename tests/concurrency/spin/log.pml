/* lib/algorithm/log_ring.h. Callers check one key with costs of 1 and 2, while time passes. A caller
 * that dies or stops is modelled by Spin never running it again.
 *
 * Mutations: NOT_SETTLED NO_RECHECK NO_VERSION
 */
#define N        2
#define WINDOW   2

typedef Ring {
    byte next;
    byte fresh;
    byte entries;
    bit parity;
    byte version
};

typedef Cell {
    byte time;
    byte writes
};

Ring ring;
Cell cells[N];
byte clock = 1;

/* Ghost state: when each cell's newest entry was admitted. */
byte admitted_at[N];

#define INDEX(state, rank) ((state.next + 2 * N - 1 - (rank)) % N)
#define UNCHANGED                                                                                  \
    (ring.next == seen.next && ring.fresh == seen.fresh && ring.entries == seen.entries &&         \
     ring.parity == seen.parity && ring.version == seen.version)

inline load_cell(rank)
{
    d_step { old.time = cells[INDEX(seen, rank)].time; old.writes = cells[INDEX(seen, rank)].writes }
}

inline recheck_slot()
{
#ifdef MUTATE_NO_RECHECK
    is_unchanged = true
#else
    is_unchanged = UNCHANGED
#endif
}

/* (B) and (C): a write that succeeds is never late, and never dates an entry before its call. */
inline write_cell(rank)
{
    d_step {
        if
        :: cells[INDEX(seen, rank)].time == old.time &&
           cells[INDEX(seen, rank)].writes == old.writes ->
           assert(UNCHANGED && stamp >= admitted_at[INDEX(seen, rank)] && stamp <= clock);
           cells[INDEX(seen, rank)].time = stamp;
           cells[INDEX(seen, rank)].writes++
        :: else
        fi
    }
}

inline settle()
{
    load_cell(0);
    recheck_slot();
    if
    :: old.writes % 2 != seen.parity && is_unchanged -> write_cell(0)
    :: else
    fi;
    if
    :: seen.fresh == 2 ->
       stamp = cells[INDEX(seen, 0)].time;
       load_cell(1);
       recheck_slot();
       if
       :: is_unchanged && old.time != stamp -> write_cell(1)
       :: else
       fi;
       d_step {
           if
           :: is_unchanged && UNCHANGED -> ring.fresh = 0
           :: else
           fi
       }
    :: else
    fi
}

inline copy_ring(to, from)
{
    to.next = from.next;
    to.fresh = from.fresh;
    to.entries = from.entries;
    to.parity = from.parity;
    to.version = from.version
}

/* (A): the entries that this one replaces have left the window. */
inline admit()
{
    d_step {
        is_done = UNCHANGED;
        if
        :: is_done ->
           assert(ring.entries + cost <= N || admitted_at[INDEX(ring, N - cost)] + WINDOW <= stamp);
           ring.next = (ring.next + cost) % N;
           ring.fresh = cost;
           ring.entries = (ring.entries + cost > N -> N : ring.entries + cost);
           ring.parity = 1 - old.writes % 2;
#ifndef MUTATE_NO_VERSION
           ring.version++;
#endif
           admitted_at[INDEX(ring, 0)] = stamp;
           admitted_at[INDEX(ring, cost - 1)] = stamp;
           copy_ring(seen, ring)
        :: else
        fi
    }
}

/* Clearing dead variables reduces the state space. */
inline clear_locals()
{
    seen.next = 0;
    seen.fresh = 0;
    seen.entries = 0;
    seen.parity = 0;
    seen.version = 0;
    old.time = 0;
    old.writes = 0;
    stamp = 0;
    is_unchanged = false
}

inline attempt()
{
    d_step { copy_ring(seen, ring) };
    load_cell(0);
    stamp = clock;
    if
#ifndef MUTATE_NOT_SETTLED
    :: seen.fresh == 2 || (seen.fresh == 1 && old.writes % 2 != seen.parity) -> settle()
#endif
    :: else ->
       load_cell(N - cost);
       if
       :: seen.entries + cost > N && old.time + WINDOW > stamp ->
          /* (D): a validated denial has read the current log. */
          d_step {
              is_done = UNCHANGED;
              assert(!is_done || old.time == cells[INDEX(ring, N - cost)].time)
          }
       :: else ->
          load_cell(N - cost); /* the cell that will be the newest */
          admit();
          if
          :: is_done -> settle()
          :: else
          fi
       fi
    fi
}

proctype caller(byte cost; byte checks)
{
    Ring seen;
    Cell old;
    byte stamp;
    bool is_unchanged, is_done;

    do
    :: checks == 0 -> break
    :: else ->
       attempt();
       d_step { checks = checks - is_done; is_done = false; clear_locals() }
    od
}

proctype time(byte windows)
{
end:
    do
    :: d_step { windows > 0 -> windows--; clock = clock + WINDOW }
    od
}

/* Three callers race, or one stalls while another wraps around the ring. */
init
{
    byte first, second;

    atomic {
        select (first : 1 .. 2);
        select (second : 1 .. 2);
        if
        :: run time(1); run caller(first, 1); run caller(second, 1); run caller(second, 1)
        :: run time(4); run caller(first, 1); run caller(second, 5)
        fi
    }
}
