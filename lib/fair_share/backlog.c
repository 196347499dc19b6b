/* A cell's tag has a key and its weight. Its state has the tick of the key's last denial, what the
 * key wants, and what it has held on average. If all the cells are in use, a key is not noted.
 *
 * A cell changes by one CAS, and expires by itself. It only decides who gets a free permit, so a
 * lost, torn or duplicate value costs a little fairness for a moment, and needs no memory order.
 */
#include "fair_share/backlog.h"

#define TICK_BITS   26 /* 67 ms */
#define WANTED_BITS 13
#define MEAN_BITS   (WANTED_BITS + AVERAGE_HELD_BITS)
#define TIME_SHIFT  (WANTED_BITS + MEAN_BITS)

/* Demand fades over 1.5 s, which outlasts the second that a denied client is told to wait. */
#define LIFE_TICKS 23

/* If a key is denied its first or second permit, the reserve is too small for the light keys. So
 * such a key still wants one permit for 8 s. */
#define STARVED_TICKS 120

/* The average covers about four seconds. */
#define AVERAGE_TICKS 64

/* Another caller's clock may be a tick ahead. */
static uint64_t age_of(uint64_t state, uint64_t now)
{
    uint64_t age = low_bits((now >> TICK_BITS) - (state >> TIME_SHIFT) + 1, 64 - TIME_SHIFT);
    return state == 0 ? STARVED_TICKS : subtract_or_zero(age, 1);
}

static struct contender unpack(struct pair cell)
{
    return (struct contender){
        .fingerprint = backlog_key(cell.tag),
        .weight = max_u64(low_bits(cell.tag, WEIGHT_BITS), 1),
        .wanted = low_bits(cell.state >> MEAN_BITS, WANTED_BITS),
        .average = low_bits(cell.state, MEAN_BITS),
    };
}

static bool was_starved(struct pair cell, uint64_t age)
{
    return age < STARVED_TICKS && unpack(cell).wanted <= 2;
}

static uint64_t faded(uint64_t wanted, uint64_t age)
{
    return age < LIFE_TICKS ? divide_up(wanted * (LIFE_TICKS - age), LIFE_TICKS) : 1;
}

/* Cells are taken in order, so the first that has never been used ends the search. */
void backlog_read(const struct fair_share_area *area, uint64_t now, struct shares *shares)
{
    shares->rival_count = 0;
    shares->own.wanted = 0;
    shares->own.average = shares->own.held << AVERAGE_HELD_BITS;
    for (const struct shared_pair *cell = area->backlog; cell < area->backlog + BACKLOG_KEYS;
         cell++) {
        struct pair seen = pair_load(cell);
        uint64_t age = age_of(seen.state, now);

        if (seen.tag == 0)
            break;
        if (age >= LIFE_TICKS && !(was_starved(seen, age) && shares->reserve > 0))
            continue;

        struct contender contender = unpack(seen);
        contender.wanted = faded(contender.wanted, age);
        if (contender.fingerprint != backlog_key(shares->own.fingerprint)) {
            shares->rivals[shares->rival_count++] = contender;
        } else if (age < LIFE_TICKS) {
            shares->own.wanted = contender.wanted;
            shares->own.average = contender.average;
        }
    }
}

/* Returns the key's own cell, or else the first that is free, or else one that only remembers a
 * starved key. The slot is NULL if there is none. */
static struct slot_ref find_cell(struct fair_share_area *area, uint64_t fingerprint, uint64_t now)
{
    struct slot_ref free = {NULL, {0, 0}}, starved = free;

    for (struct shared_pair *cell = area->backlog; cell < area->backlog + BACKLOG_KEYS; cell++) {
        struct slot_ref ref = {cell, pair_load(cell)};
        uint64_t age = age_of(ref.seen.state, now);
        struct slot_ref *spare = was_starved(ref.seen, age) ? &starved : &free;

        if (backlog_key(ref.seen.tag) == backlog_key(fingerprint))
            return ref;
        if (age >= LIFE_TICKS && !spare->slot)
            *spare = ref;
        if (ref.seen.tag == 0)
            break;
    }
    return free.slot ? free : starved;
}

void backlog_add(struct fair_share_area *area, uint64_t now, const struct shares *shares,
                 uint64_t cost, bool is_repeated)
{
    const struct contender *own = &shares->own;
    struct slot_ref ref = find_cell(area, own->fingerprint, now);
    uint64_t age = age_of(ref.seen.state, now), held = min_u64(own->held, shares->limit);
    uint64_t wanted = 0, average = held << AVERAGE_HELD_BITS;

    if (age < LIFE_TICKS) {
        struct contender old = unpack(ref.seen);

        wanted = faded(old.wanted, age);
        average = (old.average * (AVERAGE_TICKS - age) + average * age) / AVERAGE_TICKS;
    }

    /* The tries of a waiting request count once in a tick, and only until its key floods. */
    if (!is_repeated || (age > 0 && wanted <= held + FLOOD_EXCESS))
        wanted = max_u64(wanted, held) + cost;
    wanted = max_u64(wanted, held + cost);

    struct pair next = {backlog_key(own->fingerprint) | own->weight,
                        now >> TICK_BITS << TIME_SHIFT |
                            min_u64(wanted, shares->limit + FLOOD_EXCESS) << MEAN_BITS | average};
    if (ref.slot && (next.tag != ref.seen.tag || next.state != ref.seen.state))
        cas128(ref.slot, ref.seen, next);
}

void backlog_remove(struct fair_share_area *area, uint64_t fingerprint)
{
    for (struct shared_pair *cell = area->backlog; cell < area->backlog + BACKLOG_KEYS; cell++) {
        struct pair seen = pair_load(cell);

        if (backlog_key(seen.tag) == backlog_key(fingerprint))
            cas128(cell, seen, (struct pair){seen.tag, 0});
    }
}
