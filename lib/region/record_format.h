/* The format of the record table, which holds overrides, credits, bans and allowed networks.
 *
 *   header | heads | filter | range bitmap | index | bodies
 *
 * A record is a head and the body with the same number. The first `max_records` + 1 are written by
 * the holder of the region's lock, and the rest are automatic bans, written by checks. So a flood
 * cannot displace what an operator has set. records/table.h describes the protocol.
 */
#pragma once

#include "region/format.h"

/* A set of prefix lengths: 0 to 32 for IPv4 in the first word, and 0 to 128 for IPv6 after it. */
#define LENGTH_WORDS 4

struct records_header {
    /* See records/networks.h. A writer sets its bit before it adds a network. */
    shared_word exact_lengths[LENGTH_WORDS];
    shared_word range_lengths[LENGTH_WORDS];

    shared_word next_auto_ban; /* this and the next: incremented by a check that starts a ban */
    shared_word evicted_bans;
    shared_word changes; /* incremented by anyone who changes a cluster record */

    shared_word next_record; /* this and the next three are written under the region's lock */
    shared_word has_allowed; /* set before the first allowed network is added */
    shared_word used;
    shared_word is_interrupted; /* set during a change, so that the next holder cleans up */
    uint64_t reserved_1[113];

    struct claim_counter claim_counters[CLAIM_COUNTERS];
    uint64_t reserved_2[256];
};

/* A head is a pair whose tag is laid out as a slot's, with one of these kinds. Its state is a ban's
 * or an allowed network's end time, a credit's balance in thousandths, or an override's usage. */
enum head_kind {
    HEAD_EMPTY = 0,
    HEAD_MOVING = 1, /* its state must first be taken from the record that `source` names */
    HEAD_ACTIVE = 2,
    HEAD_FROZEN = 3, /* it has been replaced, or its body holds another record's cells */

    /* Only overrides have these. See engine/override.c. */
    HEAD_IMPORTING = 4,
    HEAD_REVERTED = 5, /* the override has ended, and the usage is under the policy's limit */
    HEAD_FROZEN_REVERTED = 6,
    HEAD_IDLE = 7, /* there is no usage */
};

enum {
    RECORD_UNLIMITED = 1,
    RECORD_CLUSTER = 2,
    RECORD_HIDES_KEY = 4,
    RECORD_HAS_BURST = 8,
    RECORD_AFTER_UNBAN = 16, /* an automatic ban that follows an unban, which may not be sent yet */
    RECORD_WEIGHT = 32,      /* an override that sets a weight, and keeps the policy's limit */
};

/* `source` is 0 for the policy's table, or else a record's number plus 1, with this flag if that is
 * in the previous record table. */
#define SOURCE_IN_PREVIOUS (UINT32_C(1) << 31)

#define RECORD_KEY_BYTES  128
#define RECORD_TEXT_BYTES 144

/* A body is written before its record is in the index. Only `expires_ns`, `version` and a credit's
 * fields change afterwards. */
struct record_data {
    uint32_t policy; /* see records/table.h; 0 for a network, whose key is a struct network */
    uint8_t type;    /* ratemap_record_type */
    uint8_t flags;
    uint8_t key_length; /* 0 if the key is not stored */
    uint8_t reserved;

    uint64_t expires_ns; /* for a ban, when its step is forgotten */
    uint64_t version;    /* microseconds of the last change << 1, plus 1 once Redis has it */
    uint32_t source;
    uint32_t cells; /* words in an override's side record, which fills the next bodies */

    union {
        struct {
            char key[RECORD_KEY_BYTES];
            union {
                struct limit limit; /* an override's */
                uint64_t weight;    /* instead, with RECORD_WEIGHT */
                struct {
                    uint64_t granted_milli;
                    uint64_t id;                 /* Redis counts what has been spent under this */
                    uint64_t base_granted_milli; /* this and the next: as last seen in Redis */
                    uint64_t base_version;
                } credit;
            };
        };
        struct {
            char text[RECORD_TEXT_BYTES]; /* the key, and then the reason */
            uint64_t cause;               /* for a client's ban, the fingerprint of the key's ban */
            uint16_t step;                /* from 1; 0 if an operator set it */
            uint16_t reason_length;
            uint32_t checksum; /* of an automatic ban */
        } ban;                 /* also for an allowed network */
    };
};

enum { RECORD_BODY_WORDS = sizeof(struct record_data) / sizeof(uint64_t) };

struct record_body {
    alignas(16) shared_word words[RECORD_BODY_WORDS];
};

/* Offsets are from the start of the table. Its first part cannot be in a huge page, so the filter,
 * which every check reads, comes later. */
struct record_layout {
    uint64_t count;
    uint64_t filter_words, index_groups;
    unsigned range_bits; /* the bitmap has 2^range_bits words */
    uint64_t heads, filter, ranges, index, bodies, bytes;
};

static inline struct record_layout record_layout_for(const struct stored_records *stored)
{
    struct record_layout layout = {.count = stored->max_records + 1 + stored->max_auto_bans};

    layout.filter_words = divide_up(layout.count, 16) * 16;
    layout.index_groups = table_groups_for(layout.count);
    layout.range_bits = (unsigned)min_u64(max_u64(bits_for(layout.count), 6), 20) - 2;

    layout.heads = sizeof(struct records_header);
    layout.filter = layout.heads + divide_up(layout.count, 8) * 8 * sizeof(struct shared_pair);
    layout.ranges = layout.filter + layout.filter_words * sizeof(shared_word);
    layout.index = layout.ranges + (sizeof(shared_word) << layout.range_bits);
    layout.bodies = layout.index + table_bytes(layout.index_groups, 0);
    layout.bytes = layout.bodies + layout.count * sizeof(struct record_body);
    return layout;
}

ASSERT_OFFSET(records_header, next_auto_ban, 64);
ASSERT_OFFSET(records_header, next_record, 88);
ASSERT_OFFSET(records_header, claim_counters, 1024);
ASSERT_SIZE(records_header, REGION_PAGE_BYTES);

ASSERT_OFFSET(record_data, expires_ns, 8);
ASSERT_OFFSET(record_data, source, 24);
ASSERT_OFFSET(record_data, key, 32);
ASSERT_OFFSET(record_data, limit, 160);
ASSERT_OFFSET(record_data, ban.cause, 176);
ASSERT_SIZE(record_data, 192);
