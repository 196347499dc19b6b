/* The region format, version 1. It is little-endian, and offsets are from the start of the file.
 *
 *   header | blocks and tables | catalog | blocks and tables | catalog | ... | spare
 *
 * Each part is aligned to 4 KiB. A reconfiguration appends its new blocks and tables, then a new
 * catalog, and punches holes in all that the catalog does not refer to. No offset is reused, so a
 * process that resumes long after a reconfiguration can only write into a hole. The mailbox is
 * appended with the first cluster policy and is never removed. The spare, which may be absent, is
 * room for the next catalog on a full file system.
 *
 * A table is an array of slots (table/table.h) followed by their side records. Plain fields, which
 * include the whole catalog, are written once by the process that creates or reconfigures the
 * region, before they become reachable. For each shared field, a comment names the writer.
 *
 * Reserved fields are written as zeros. A catalog with a nonzero reserved field, or an unknown flag
 * or number, is refused as newer (region/catalog_validate.c). Other reserved fields are never read,
 * so a later release may use them for data that older releases can ignore.
 *
 * All that was added after release 1.0 is in the catalog's extensions. A later release must do the
 * same, because a process skips an extension that it does not know, and enforces everything else.
 */
#pragma once

#include <ratemap.h>

#include "algorithm/algorithm.h"
#include "base/hash.h"
#include "base/per_cpu.h"
#include "config/ban_rule.h"
#include "config/dynamic.h"
#include "config/http_section.h"
#include "config/sharing.h"
#include "config/wait_rule.h"
#include "region/extent.h"
#include "table/table.h"

#define REGION_MAGIC      "RATEMAP"
#define REGION_VERSION    1
#define REGION_PAGE_BYTES 4096
#define BOOT_ID_BYTES     40

/* A generation is the offset of the live catalog, plus this flag while keys are being migrated. */
#define GENERATION_MIGRATING UINT64_C(1)
#define GENERATION_DESTROYED 0

/* Written by any caller that reads the clock and finds it outdated. See region/clock.h. */
struct shared_clock {
    struct shared_pair calibration;
    shared_word mismatches; /* how often the cycle counter has disagreed with the kernel */
    uint64_t reserved;
};

struct latency_histogram {
    shared_word buckets[RATEMAP_LATENCY_BUCKETS];
    shared_word sum_ns;
    uint64_t reserved[7];
};

/* Leader election among the host's syncers. See cluster/mailbox/leader.h. */
struct leader_state {
    struct shared_pair leadership; /* the term and its last heartbeat; syncers CAS it */
    shared_word suspected_ns;      /* set by a check that times out waiting for the leader */
    shared_word standby_wakeups;   /* futex; incremented by anyone to wake the standbys */
    shared_word standby_ns;        /* the heartbeat of any standby; release 1.0 ignores it */
    uint64_t reserved_1[3];

    shared_word wakeups;   /* futex; incremented by anyone to wake the leader */
    shared_word is_asleep; /* set by the leader while it waits on `wakeups` */
    shared_word calls;     /* this and the rest: Redis statistics, updated by the leader */
    shared_word errors;
    shared_word reconnects;
    uint64_t reserved_2[3];
    struct latency_histogram latency;
};

/* Counts of HTTP requests that no policy's counters show, sharded by CPU. Any request adds to them.
 * Release 1.0 ignores them. */
#define HTTP_SHARDS 32

enum http_counter {
    HTTP_UNMATCHED,
    HTTP_AMBIGUOUS_PATHS,
    HTTP_KEY_FALLBACKS,
    HTTP_INVALID,
    HTTP_FAILED_OPEN,
    HTTP_FAILED_CLOSED,
    HTTP_BANNED,
    HTTP_UNMATCHED_DESCRIPTORS,
    HTTP_COUNTERS
};

struct http_shard {
    alignas(64) shared_word counts[HTTP_COUNTERS];
};

struct region_header {
    char magic[8];
    uint32_t version;
    uint32_t reserved_1[3];

    /* The boot that `clock_offset` and `clock` belong to. The first process to attach after a
     * reboot rewrites all three under the file lock, and writes this field last. */
    char boot_id[BOOT_ID_BYTES];

    shared_word generation;   /* read by every check; written under the file lock */
    shared_word clock_offset; /* region time minus host time */
    struct shared_clock clock;
    uint64_t reserved_2[2];

    uint8_t secret[HASH_SECRET_BYTES];
    uint64_t secret_checksum; /* XXH3 */

    /* 1 if only `apply` may change the region. Written under the file lock. Release 1.0 ignores it.
     */
    shared_word is_apply_only;
    shared_word last_owner; /* incremented by a process for its number; see handle/owner.c */
    uint64_t reserved_3[21];
    struct leader_state leader_state;
    uint64_t reserved_4[144];
    struct http_shard http[HTTP_SHARDS];
};

/* A table's location, and the policy that is needed to interpret its slots. */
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
    uint64_t block_offset; /* constant for the life of the policy */
    struct sharing sharing;
    uint64_t reserved[3];

    /* For a cluster policy, `table` holds this host's share for `on_unreachable = local`, and
     * `leases` holds the policy as configured. `leases` has no slots if lease = off. */
    struct stored_table table;
    struct stored_table leases;
    struct stored_table previous; /* the table that keys migrate from, if GENERATION_MIGRATING */
};

struct catalog {
    uint64_t checksum; /* XXH3 of everything after this field */
    uint64_t count;
    uint32_t headers; /* this and the next: see config/http_section.h */
    uint32_t ipv6_prefix;
    uint32_t clock; /* enum clock_choice */
    uint32_t hosts; /* this and the next two come from [redis], and are 0 without it */
    uint64_t timeout_ns;
    uint64_t redis_checksum;
    uint64_t mailbox_offset; /* 0 if there is none */
    uint32_t route_count;
    uint32_t text_bytes; /* 0 if there is no route and no trusted proxy */
    /* 1 if there is an extension that is not optional. Release 1.0 then refuses the catalog. */
    uint64_t needs_extensions;
    uint64_t reserved[7];

    /* The entries are followed by the routes, in order, and then by NUL-terminated texts: the value
     * of `trusted_proxies`, then each route in its normal form (config/route.h). */
    struct catalog_entry entries[];
};

struct catalog_route {
    char name[RATEMAP_NAME_MAX + 1]; /* padded with NULs */
    uint64_t block_offset;           /* constant for the life of the route */
    uint32_t text_offset;            /* from the first text */
    uint32_t is_descriptor; /* 0 or 1. Descriptors come last, and release 1.0 refuses them. */
};

/* The extensions follow the catalog's texts, aligned to 8 bytes. Release 1.0 does not read them,
 * and writes catalogs without them. */
struct extension_list {
    uint64_t checksum;       /* XXH3 of everything after this field */
    uint64_t catalog_offset; /* so that an interrupted change's list is not taken for this one */
    uint64_t bytes;          /* of the extensions that follow */
};

enum extension_type {
    EXTENSION_DENIAL_LOG = 1, /* struct stored_size, in entries */
    EXTENSION_RECORDS = 2,    /* struct stored_records */
    EXTENSION_CALENDAR = 3,   /* a policy's struct calendar */
    EXTENSION_BAN = 4,        /* a policy's struct ban_rule */
    EXTENSION_HTTP = 5,       /* struct http_options */
    EXTENSION_FAIR_SHARE = 6, /* a policy's struct stored_fair_share */
    EXTENSION_WAIT = 7,       /* a policy's struct wait_rule */
    EXTENSION_OWNERS = 8,     /* struct stored_size, in permits */
    EXTENSION_DYNAMIC = 9,    /* struct dynamic_settings; any dynamic policy needs it */
    EXTENSION_TYPES,
};

enum {
    EXTENSION_OPTIONAL = 1, /* no decision depends on it, so an older release may drop it */
    EXTENSION_PREVIOUS = 2, /* it describes the source of a migration, and ends with that */
};

struct extension {
    uint32_t bytes; /* including this header; a multiple of 8 */
    uint16_t type;
    uint16_t flags;
    uint64_t policy;      /* the entry's index plus 1, or 0 for the whole region */
    char feature[32];     /* padded with NULs; a release that does not know the type logs this */
    struct extent extent; /* the part of the file that it owns, or zeros */
    uint64_t payload[];
};

struct stored_size {
    uint64_t count;
};

struct stored_fair_share {
    uint64_t reserve_milli;
};

struct stored_records {
    uint64_t max_records;
    uint64_t max_auto_bans;
    uint64_t hosts; /* by which a cluster override is divided for `on_unreachable = local` */
};

/* A check raises these before it writes a slot. See engine/policy_clock.h. */
struct policy_times {
    shared_word latest_given_ns; /* the latest time that a caller has supplied */
    shared_word clock_bound_ns;  /* later than any clock time stored in a slot */
};

/* Counters are sharded by CPU, and a value is the sum over all shards. Checks increment them after
 * each decision, and the syncer increments `ran_dry` for cluster policies. base/per_cpu.h
 * says who writes to which shard. */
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

/* Incremented by each check of the route. */
struct route_shard {
    alignas(64) shared_word allowed;
    shared_word denied;
    shared_word key_fallbacks;
    shared_word response_fallbacks;
    uint64_t reserved[4];
};

struct route_block {
    struct route_shard shards[COUNTER_SHARDS];
};

struct lease_counters {
    shared_word waited;          /* incremented by a check that asks the syncer */
    shared_word overdrawn_milli; /* added to by a check that takes credit */
    shared_word leases;          /* this and the next two: added to by the syncer */
    shared_word leased_milli;
    shared_word returned_milli;
    shared_word drain_until_ns; /* set by a reconfiguration; see cluster/syncer/drain_leases.h */
    uint64_t reserved[2];
};

/* The most denied keys, written by denied checks. See counters/denied_keys.c. */
#define DENIED_NAME_WORDS (RATEMAP_DENIED_KEY_BYTES / sizeof(uint64_t))

struct denied_name {
    shared_word checksum;
    shared_word length; /* of the whole key */
    shared_word words[DENIED_NAME_WORDS];
};

struct denied_keys {
    struct shared_pair counts[RATEMAP_DENIED_KEYS_MAX]; /* a key and its count, updated by CAS */
    struct denied_name names[RATEMAP_DENIED_KEYS_MAX];
};

/* The rate limit on recording denials, written by denied checks. See counters/denial_budget.h. */
#define RECENT_DENIALS 16

struct denial_budget {
    shared_word until_ns[2];            /* for other keys, and for those in `recent` */
    shared_word recent[RECENT_DENIALS]; /* fingerprints */
};

/* The denial log, written by denied checks. See counters/denial_log.c. */
struct denial_entry {
    struct shared_pair tally; /* the key and reason, the last time and the count; updated by CAS */
    shared_word checksum;
    shared_word words[13]; /* the first time and the names */
};

struct denial_area {
    struct denial_budget budget; /* for clients whose address is banned */
    uint64_t reserved[14];
    struct denial_entry entries[];
};

/* Summaries of the keys that hold many permits, written by calls on those keys. Release 1.0 ignores
 * them. See engine/permit_cache.h. */
#define PERMIT_CACHE_LINES 8

struct permit_cache_line {
    shared_word checksum;
    shared_word words[15];
};

/* A policy's shared state other than its tables. It survives reconfigurations. */
struct policy_block {
    struct policy_times times; /* read by every check, so it has a cache line to itself */
    uint64_t reserved_1[30];
    struct latency_histogram latency; /* updated by the checks that are timed */
    struct lease_counters leases;
    struct denial_budget denial_budget; /* release 1.0 ignores this and the next four */
    shared_word bans_started;           /* incremented by the check that starts a ban */
    shared_word has_credentials;        /* set by a worker whose rule has such keys */
    shared_word reclaimed;              /* incremented by whoever frees a dead owner's permit */
    shared_word unowned; /* incremented by a check that cannot record its permit's owner */
    uint64_t reserved_2[34];
    struct claim_counter claim_counters[CLAIM_COUNTERS]; /* incremented by each insertion */
    struct permit_cache_line permit_cache[PERMIT_CACHE_LINES];
    struct counter_shard shards[COUNTER_SHARDS];
    struct denied_keys denied;
};

/* The side record of a slot in a lease table. See cluster/lease/lease.h. The syncer writes the
 * first five fields as it renews the lease. */
struct lease_record {
    shared_word expires_ns;    /* when the leased tokens expire */
    shared_word deny_until_ns; /* the last reply's time, or the end of its cached denial */
    shared_word spare;         /* the tokens left in Redis, and the shape of the quota */
    shared_word global_state;  /* a copy of the key's state in Redis */
    shared_word skew_ns;       /* Redis time minus region time */
    shared_word name[3];       /* key hash and checksum; set by a check that takes credit */
};

#define LEASE_RECORD_WORDS (sizeof(struct lease_record) / sizeof(shared_word))

/* Requests from checks to the syncer, and its replies. See cluster/mailbox/mailbox.c. */
#define MAILBOX_CELLS 4096
#define MESSAGE_WORDS 11

struct mailbox_cell {
    struct shared_pair claim; /* phase, serial and expiry; CAS by the check or the syncer */
    shared_word request[MESSAGE_WORDS]; /* written by the check, before it posts the cell */
    shared_word answer[MESSAGE_WORDS];  /* written by the syncer, before it marks it answered */
};

struct mailbox_area {
    shared_word serials; /* incremented by each check that claims a cell */
    uint64_t reserved_1[63];
    shared_word posted[MAILBOX_CELLS / 64]; /* one bit per cell; checks set, the syncer clears */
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
ASSERT_OFFSET(region_header, is_apply_only, 328);
ASSERT_OFFSET(region_header, last_owner, 336);
ASSERT_OFFSET(region_header, leader_state, 512);
ASSERT_OFFSET(region_header, http, 2048);
ASSERT_SIZE(region_header, REGION_PAGE_BYTES);

ASSERT_OFFSET(leader_state, suspected_ns, 16);
ASSERT_OFFSET(leader_state, standby_wakeups, 24);
ASSERT_OFFSET(leader_state, standby_ns, 32);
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
ASSERT_OFFSET(catalog, needs_extensions, 64);
ASSERT_OFFSET(catalog, entries, 128);
ASSERT_SIZE(catalog, 128);

ASSERT_SIZE(extension_list, 24);
ASSERT_OFFSET(extension, policy, 8);
ASSERT_OFFSET(extension, extent, 48);
ASSERT_SIZE(extension, 64);
ASSERT_OFFSET(calendar, zone.transitions, 80);
ASSERT_SIZE(ban_rule, 72);
ASSERT_SIZE(wait_rule, 16);
ASSERT_SIZE(dynamic_settings, 16);
ASSERT_OFFSET(http_options, client_ip_header, 8);
ASSERT_OFFSET(http_options, cors, 72);
ASSERT_SIZE(http_options, 1096);

ASSERT_OFFSET(denial_area, entries, 256);
ASSERT_SIZE(denial_entry, 128);

ASSERT_OFFSET(catalog_route, block_offset, 64);
ASSERT_OFFSET(catalog_route, text_offset, 72);
ASSERT_SIZE(catalog_route, 80);

ASSERT_OFFSET(route_shard, denied, 8);
ASSERT_OFFSET(route_shard, key_fallbacks, 16);
ASSERT_OFFSET(route_shard, response_fallbacks, 24);
ASSERT_SIZE(route_shard, 1 << SHARD_BITS);
ASSERT_SIZE(http_shard, 64);
ASSERT_SIZE(route_block, REGION_PAGE_BYTES);

ASSERT_OFFSET(counter_shard, denied, 8);
ASSERT_OFFSET(counter_shard, delayed, 16);
ASSERT_OFFSET(counter_shard, would_deny, 24);
ASSERT_OFFSET(counter_shard, ran_dry, 32);
ASSERT_OFFSET(counter_shard, evicted, 40);
ASSERT_OFFSET(counter_shard, table_full, 48);
ASSERT_OFFSET(counter_shard, fallback, 56);
ASSERT_SIZE(counter_shard, 1 << SHARD_BITS);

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
ASSERT_OFFSET(policy_block, denial_budget, 576);
ASSERT_OFFSET(policy_block, bans_started, 720);
ASSERT_OFFSET(policy_block, has_credentials, 728);
ASSERT_OFFSET(policy_block, reclaimed, 736);
ASSERT_OFFSET(policy_block, unowned, 744);
ASSERT_OFFSET(policy_block, claim_counters, 1024);
ASSERT_OFFSET(policy_block, permit_cache, 2048);
ASSERT_OFFSET(policy_block, shards, 3072);
ASSERT_OFFSET(policy_block, denied.counts, 7168);
ASSERT_OFFSET(policy_block, denied.names, 8192);
ASSERT_SIZE(policy_block, 16384);

ASSERT_OFFSET(lease_record, deny_until_ns, 8);
ASSERT_OFFSET(lease_record, spare, 16);
ASSERT_OFFSET(lease_record, global_state, 24);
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
