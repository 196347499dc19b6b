/* lib/algorithm/log_ring.h. Callers check one key with costs of 1 and 2, while time passes. One that
 * dies or stops is one that Spin does not run again.
 *
 * Breaks: NOT_SETTLED NO_SECOND_LOOK NO_VERSION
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

/* What really happened: when each cell's newest entry was admitted. */
byte admitted_at[N];

#define INDEX(state, rank) ((state.next + 2 * N - 1 - (rank)) % N)
#define UNCHANGED                                                                                  \
    (ring.next == seen.next && ring.fresh == seen.fresh && ring.entries == seen.entries &&         \
     ring.parity == seen.parity && ring.version == seen.version)

inline load_cell(rank)
{
    d_step { old.time = cells[INDEX(seen, rank)].time; old.writes = cells[INDEX(seen, rank)].writes }
}

inline look_again()
{
#ifdef BREAK_NO_SECOND_LOOK
    stands = true
#else
    stands = UNCHANGED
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
    look_again();
    if
    :: old.writes % 2 != seen.parity && stands -> write_cell(0)
    :: else
    fi;
    if
    :: seen.fresh == 2 ->
       stamp = cells[INDEX(seen, 0)].time;
       load_cell(1);
       look_again();
       if
       :: stands && old.time != stamp -> write_cell(1)
       :: else
       fi;
       d_step {
           if
           :: stands && UNCHANGED -> ring.fresh = 0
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
#ifndef BREAK_NO_VERSION
           ring.version++;
#endif
           admitted_at[INDEX(ring, 0)] = stamp;
           admitted_at[INDEX(ring, cost - 1)] = stamp;
           copy_ring(seen, ring)
        :: else
        fi
    }
}

/* Nothing is carried from one attempt to the next. */
inline forget()
{
    seen.next = 0;
    seen.fresh = 0;
    seen.entries = 0;
    seen.parity = 0;
    seen.version = 0;
    old.time = 0;
    old.writes = 0;
    stamp = 0;
    stands = false
}

inline attempt()
{
    d_step { copy_ring(seen, ring) };
    load_cell(0);
    stamp = clock;
    if
#ifndef BREAK_NOT_SETTLED
    :: seen.fresh == 2 || (seen.fresh == 1 && old.writes % 2 != seen.parity) -> settle()
#endif
    :: else ->
       load_cell(N - cost);
       if
       :: seen.entries + cost > N && old.time + WINDOW > stamp ->
          /* (D): a denial that stands has read the log as it is. */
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
    bool stands, is_done;

    do
    :: checks == 0 -> break
    :: else ->
       attempt();
       d_step { checks = checks - is_done; is_done = false; forget() }
    od
}

proctype time(byte windows)
{
end:
    do
    :: d_step { windows > 0 -> windows--; clock = clock + WINDOW }
    od
}

/* Three that race; or one that stalls while another takes the ring round. */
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
