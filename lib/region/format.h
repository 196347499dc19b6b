/* The region's format, version 1. Little-endian; offsets count from the start of the file.
 *
 *   header | blocks and tables | catalog | blocks and tables | catalog | ...
 *
 * Each part starts on a multiple of 4 KiB. A change of policies appends the blocks and tables that
 * it needs and then a catalog, and makes holes of whatever that catalog does not name. An offset is
 * never used twice, so a process that wakes long after a change can write only into a hole.
 *
 * The first cluster policy also brings the exchange, which then stays for good.
 *
 * A table is its slots (table/table.h), then their side records. Unless a field says otherwise, it
 * is written once, before anybody can reach it.
 *
 * Reserved fields are written as zeros. A catalog with one that is not, or with a flag or a number
 * that the reader does not know, is refused as newer (region/catalog_validate.c). Elsewhere they
 * are never read, so a later release may use them for what older ones can do without.
 */
#pragma once

#include <ratemap.h>

#include "algorithm/algorithm.h"
#include "base/hash.h"
#include "config/sharing.h"
#include "table/table.h"

#define REGION_MAGIC      "RATEMAP"
#define REGION_VERSION    1
#define REGION_PAGE_BYTES 4096
#define BOOT_ID_BYTES     40

/* A generation is the offset of the live catalog, plus this while keys are changing tables. */
#define GENERATION_MOVING    UINT64_C(1)
#define GENERATION_DESTROYED 0

/* clock.h has the protocol. Any check may write either field. */
struct shared_clock {
    struct shared_pair calibration;
    shared_word mismatches; /* how often the CPU's counter has been found wrong */
    uint64_t reserved;
};

struct latency_histogram {
    shared_word buckets[RATEMAP_LATENCY_BUCKETS];
    shared_word sum_ns;
    uint64_t reserved[7];
};

/* cluster/mailbox/leader.h has the protocol. */
struct leader_state {
    struct shared_pair post;     /* by syncers: the term, and its holder's last sign of life */
    shared_word suspected_ns;    /* by a check whose wait has run out */
    shared_word standby_wakeups; /* raised by anybody, to wake the standbys */
    uint64_t reserved_1[4];

    shared_word wakeups;   /* raised by anybody, to wake the syncer */
    shared_word is_asleep; /* this and the rest by the syncer */
    shared_word calls;
    shared_word errors;
    shared_word reconnects;
    uint64_t reserved_2[3];
    struct latency_histogram latency;
};

struct region_header {
    char magic[8];
    uint32_t version;
    uint32_t reserved_1[3];

    /* The boot that clock_offset and clock belong to. The first to attach after another boot
     * rewrites all three under the file lock, this one last. */
    char boot_id[BOOT_ID_BYTES];

    shared_word generation;   /* read by every check; written under the file lock */
    shared_word clock_offset; /* from the host's clock to the region's */
    struct shared_clock clock;
    uint64_t reserved_2[2];

    uint8_t secret[HASH_SECRET_BYTES];
    uint64_t secret_checksum; /* XXH3 */
    uint64_t reserved_3[23];
    struct leader_state leader_state;
    uint64_t reserved_4[400];
};

/* A table, and what gives its states their meaning. */
struct stored_table {
    uint32_t algorithm;
    uint32_t cells_per_slot;
    struct limit limit;
    uint64_t keys;
    uint64_t groups;
    uint64_t offset; /* 0 if there is no table */
};

enum {
    ENTRY_DRY_RUN = 1,
    ENTRY_RECORD_KEYS = 2,
};

struct catalog_entry {
    char name[RATEMAP_NAME_MAX + 1]; /* padded with NULs */
    uint32_t when_full;
    uint32_t flags;
    uint64_t block_offset; /* the same for as long as the policy lives */
    struct sharing sharing;
    uint64_t reserved[3];

    /* For a cluster policy, `table` has this host's part, for `on_unreachable = local`; and
     * `leases` has the policy as it was stated, with a table unless lease = off. */
    struct stored_table table;
    struct stored_table leases;
    struct stored_table previous; /* the one that keys are leaving, while the generation says so */
};

struct catalog {
    uint64_t checksum; /* XXH3 of everything after this field */
    uint64_t count;
    uint32_t headers; /* [http], as in config/config.h */
    uint32_t ipv6_prefix;
    uint32_t clock; /* [ratemap], as there too */
    uint32_t hosts; /* [redis], or zeros if there is none */
    uint64_t timeout_ns;
    uint64_t redis_checksum;
    uint64_t mailbox_offset; /* 0 if there is none */
    uint32_t route_count;
    uint32_t text_bytes; /* 0 if there is no route and no trusted proxy */
    uint64_t reserved[8];

    /* After these come the routes, in order, and then the texts, each ended by a NUL: first the
     * value of `trusted_proxies`, then each route's entries, as in a policy file. */
    struct catalog_entry entries[];
};

struct catalog_route {
    char name[RATEMAP_NAME_MAX + 1]; /* padded with NULs */
    uint64_t block_offset;           /* the same for as long as the route lives */
    uint32_t text_offset;            /* from the first text */
    uint32_t reserved;
};

/* engine/policy_clock.h has the protocol. */
struct policy_times {
    shared_word latest_given_ns;
    shared_word clock_bound_ns;
};

/* A counter's value is its sum over the shards. */
#define COUNTER_SHARDS 64

struct counter_shard {
    alignas(64) shared_word allowed;
    shared_word denied;
    shared_word delayed;
    shared_word would_deny;
    shared_word ran_dry;
    shared_word evicted;
    shared_word table_full;
    shared_word fallback;
};

/* Any check by the route may raise either. */
struct route_shard {
    alignas(64) shared_word allowed;
    shared_word denied;
    uint64_t reserved[6];
};

struct route_block {
    struct route_shard shards[COUNTER_SHARDS];
};

struct lease_counters {
    shared_word waited;
    shared_word overdrawn_milli;
    shared_word leases;
    shared_word leased_milli;
    shared_word returned_milli;
    shared_word drain_until_ns; /* by a change: cluster/syncer/drain_leases.h */
    uint64_t reserved[2];
};

/* counters/denied_keys.c has the protocol. */
#define DENIED_NAME_WORDS (RATEMAP_DENIED_KEY_BYTES / sizeof(uint64_t))

struct denied_name {
    shared_word checksum;
    shared_word length; /* of the whole key */
    shared_word words[DENIED_NAME_WORDS];
};

struct denied_keys {
    struct shared_pair tallies[RATEMAP_DENIED_KEYS_MAX];
    struct denied_name names[RATEMAP_DENIED_KEYS_MAX];
};

/* What a policy's checks share besides its table. Any check may write any field. */
struct policy_block {
    struct policy_times times; /* read by every check, so nothing busy shares its cache line */
    uint64_t reserved_1[30];
    struct latency_histogram latency;
    struct lease_counters leases;
    uint64_t reserved_2[56];
    struct claim_counter claim_counters[CLAIM_COUNTERS];
    uint64_t reserved_3[128];
    struct counter_shard shards[COUNTER_SHARDS];
    struct denied_keys denied;
};

/* The side record of a slot in a table of leases. cluster/lease/lease.h has the protocol. */
struct lease_record {
    shared_word expires_ns; /* by the syncer, as are the next four */
    shared_word look_again_ns;
    shared_word spare;
    shared_word mirror;
    shared_word skew_ns;
    shared_word name[3]; /* by a check that takes credit */
};

#define LEASE_RECORD_WORDS (sizeof(struct lease_record) / sizeof(shared_word))

/* cluster/mailbox/mailbox.c has the protocol. */
#define MAILBOX_CELLS 4096
#define MESSAGE_WORDS 11

struct mailbox_cell {
    struct shared_pair claim;
    shared_word request[MESSAGE_WORDS]; /* by whoever has claimed the cell */
    shared_word answer[MESSAGE_WORDS];  /* by the syncer */
};

struct mailbox_area {
    shared_word serials; /* raised by each claim */
    uint64_t reserved_1[63];
    shared_word posted[MAILBOX_CELLS / 64]; /* set by checks, and cleared by the syncer */
    uint64_t reserved_2[384];
    struct mailbox_cell cells[MAILBOX_CELLS];
};

#define ASSERT_OFFSET(type, field, offset)                                                         \
    static_assert(offsetof(struct type, field) == (offset), #type "." #field " has moved")
#define ASSERT_SIZE(type, size) static_assert(sizeof(struct type) == (size), #type " has grown")

ASSERT_OFFSET(region_header, version, 8);
ASSERT_OFFSET(region_header, boot_id, 24);
ASSERT_OFFSET(region_header, generation, 64);
ASSERT_OFFSET(region_header, clock_offset, 72);
ASSERT_OFFSET(region_header, clock.calibration, 80);
ASSERT_OFFSET(region_header, clock.mismatches, 96);
ASSERT_OFFSET(region_header, secret, 128);
ASSERT_OFFSET(region_header, secret_checksum, 320);
ASSERT_OFFSET(region_header, leader_state, 512);
ASSERT_SIZE(region_header, REGION_PAGE_BYTES);

ASSERT_OFFSET(leader_state, suspected_ns, 16);
ASSERT_OFFSET(leader_state, standby_wakeups, 24);
ASSERT_OFFSET(leader_state, wakeups, 64);
ASSERT_OFFSET(leader_state, is_asleep, 72);
ASSERT_OFFSET(leader_state, calls, 80);
ASSERT_OFFSET(leader_state, errors, 88);
ASSERT_OFFSET(leader_state, reconnects, 96);
ASSERT_OFFSET(leader_state, latency, 128);
ASSERT_SIZE(leader_state, 384);

ASSERT_OFFSET(stored_table, cells_per_slot, 4);
ASSERT_OFFSET(stored_table, limit.count_micro, 8);
ASSERT_OFFSET(stored_table, limit.period_ns, 16);
ASSERT_OFFSET(stored_table, limit.burst_milli, 24);
ASSERT_OFFSET(stored_table, limit.queue_milli, 32);
ASSERT_OFFSET(stored_table, keys, 40);
ASSERT_OFFSET(stored_table, groups, 48);
ASSERT_OFFSET(stored_table, offset, 56);
ASSERT_SIZE(stored_table, 64);

ASSERT_OFFSET(catalog_entry, when_full, 64);
ASSERT_OFFSET(catalog_entry, flags, 68);
ASSERT_OFFSET(catalog_entry, block_offset, 72);
ASSERT_OFFSET(catalog_entry, sharing.lease, 80);
ASSERT_OFFSET(catalog_entry, sharing.fallback, 84);
ASSERT_OFFSET(catalog_entry, sharing.lease_milli, 88);
ASSERT_OFFSET(catalog_entry, sharing.overdraft_milli, 96);
ASSERT_OFFSET(catalog_entry, table, 128);
ASSERT_OFFSET(catalog_entry, leases, 192);
ASSERT_OFFSET(catalog_entry, previous, 256);
ASSERT_SIZE(catalog_entry, 320);

ASSERT_OFFSET(catalog, count, 8);
ASSERT_OFFSET(catalog, headers, 16);
ASSERT_OFFSET(catalog, ipv6_prefix, 20);
ASSERT_OFFSET(catalog, clock, 24);
ASSERT_OFFSET(catalog, hosts, 28);
ASSERT_OFFSET(catalog, timeout_ns, 32);
ASSERT_OFFSET(catalog, redis_checksum, 40);
ASSERT_OFFSET(catalog, mailbox_offset, 48);
ASSERT_OFFSET(catalog, route_count, 56);
ASSERT_OFFSET(catalog, text_bytes, 60);
ASSERT_OFFSET(catalog, entries, 128);
ASSERT_SIZE(catalog, 128);

ASSERT_OFFSET(catalog_route, block_offset, 64);
ASSERT_OFFSET(catalog_route, text_offset, 72);
ASSERT_SIZE(catalog_route, 80);

ASSERT_OFFSET(route_shard, denied, 8);
ASSERT_SIZE(route_shard, 64);
ASSERT_SIZE(route_block, REGION_PAGE_BYTES);

ASSERT_OFFSET(counter_shard, denied, 8);
ASSERT_OFFSET(counter_shard, delayed, 16);
ASSERT_OFFSET(counter_shard, would_deny, 24);
ASSERT_OFFSET(counter_shard, ran_dry, 32);
ASSERT_OFFSET(counter_shard, evicted, 40);
ASSERT_OFFSET(counter_shard, table_full, 48);
ASSERT_OFFSET(counter_shard, fallback, 56);
ASSERT_SIZE(counter_shard, 64);

ASSERT_OFFSET(lease_counters, overdrawn_milli, 8);
ASSERT_OFFSET(lease_counters, leases, 16);
ASSERT_OFFSET(lease_counters, leased_milli, 24);
ASSERT_OFFSET(lease_counters, returned_milli, 32);
ASSERT_OFFSET(lease_counters, drain_until_ns, 40);
ASSERT_SIZE(lease_counters, 64);

ASSERT_OFFSET(denied_name, length, 8);
ASSERT_OFFSET(denied_name, words, 16);
ASSERT_SIZE(denied_name, 128);

ASSERT_OFFSET(policy_block, times.latest_given_ns, 0);
ASSERT_OFFSET(policy_block, times.clock_bound_ns, 8);
ASSERT_OFFSET(policy_block, latency.buckets, 256);
ASSERT_OFFSET(policy_block, latency.sum_ns, 448);
ASSERT_OFFSET(policy_block, leases, 512);
ASSERT_OFFSET(policy_block, claim_counters, 1024);
ASSERT_OFFSET(policy_block, shards, 3072);
ASSERT_OFFSET(policy_block, denied.tallies, 7168);
ASSERT_OFFSET(policy_block, denied.names, 8192);
ASSERT_SIZE(policy_block, 16384);

ASSERT_OFFSET(lease_record, look_again_ns, 8);
ASSERT_OFFSET(lease_record, spare, 16);
ASSERT_OFFSET(lease_record, mirror, 24);
ASSERT_OFFSET(lease_record, skew_ns, 32);
ASSERT_OFFSET(lease_record, name, 40);
ASSERT_SIZE(lease_record, 64);

ASSERT_OFFSET(mailbox_cell, request, 16);
ASSERT_OFFSET(mailbox_cell, answer, 104);
ASSERT_SIZE(mailbox_cell, 192);

ASSERT_OFFSET(mailbox_area, posted, 512);
ASSERT_OFFSET(mailbox_area, cells, 4096);
ASSERT_SIZE(mailbox_area, (size_t)193 * REGION_PAGE_BYTES);

ASSERT_OFFSET(shared_pair, state, 8);
ASSERT_SIZE(shared_pair, 16);
