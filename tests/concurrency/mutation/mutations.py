"""Bugs to insert: the schedules that find each, its file in lib, and pairs of old and new text."""

SEEDS = "seeded 200000"
CLOCK = "clock 200000"
LEASES = "leases 200000"
MAILBOX = "mailbox 200000"
TAKEOVER = "takeover 200000"
RECORDS = "records 50000"
CAPACITY = "capacity 50000"

MUTATIONS = {
    "the CAS is split into a comparison and two stores": (
        "explore 10000 last-token",
        "base/atomic.h",
        "    before_cas128(&pair->tag, expected.tag == desired.tag);",
        "if (!pair_is_unchanged(pair, expected)) return false;"
        "shared_store(&pair->state, desired.state); shared_store(&pair->tag, desired.tag);"
        "return true;",
    ),
    "a counter is incremented by a load and a store": (
        SEEDS,
        "base/atomic.h",
        "    return shared_add(word, 1);",
        "uint64_t old = shared_load(word); shared_store(word, old + 1); return old;",
    ),
    "an insertion drops its second scan": (
        "explore 10000 duplicate-insert-apart",
        "table/insert.h",
        "        if (likely(slot == claim.slot))",
        "if (slot)",
    ),
    "a claim does not cancel its duplicate": (
        SEEDS,
        "table/insert.h",
        "        if (is_duplicate && !slot_clear(other))",
        "if (false)",
    ),
    "an insertion waits for a duplicate claim": (
        "explore 10000 duplicate-insert",
        "engine/slot_alloc.h",
        "        return pick(alloc, probe_first(&probe, own & claimed), false);",
        "return ALLOC_RETRY;",
    ),
    "an eviction is not counted": (
        "explore 10000 eviction",
        "engine/slot_alloc.h",
        "        if (alloc->evicts)",
        "if (false)",
    ),
    "a check trusts the time that it read before the slot": (
        "explore 10000 stalled",
        "engine/attempt.h",
        "    if (unlikely(!was_settled(algorithm, view, ref)))",
        "uint64_t before = policy_clock_read(&view->policy_clock, op->timing);"
        "ref.seen = pair_load(ref.slot);"
        "if (unlikely(!was_settled(algorithm, view, ref)))",
        "    return decide_at(algorithm, view, ref, now, is_unfenced, op, out);",
        "return decide_at(algorithm, view, ref, before, false, op, out);",
    ),
    "an early time is trusted for a denial that is about to end": (
        "explore 10000 early-denial",
        "engine/attempt.h",
        "now + UNFENCED_EARLY_MAX_NS",
        "now",
    ),
    "an early time takes a newer window for an expired one": (
        "explore 10000 early-time",
        "engine/view.h",
        "algorithm->may_be_newer && ",
        "false && ",
    ),
    "an early time gives the slot of a newer window to a new key": (
        "explore 10000 early-reuse",
        "engine/slot_alloc.h",
        "unlikely(may_be_live) ?",
        "false ?",
    ),
    "an early time is trusted for a newer window in all-or-nothing": (
        "explore 10000 both-early",
        "engine/decide.c",
        "may_be_newer(algorithm, view, view_record(view, ref), now)",
        "false",
    ),
    "all-or-nothing forgets what its fast path has charged": (
        "explore 10000 both-crossed",
        "check/check_all.c",
        "    multi_check_adopt(multi, fast);",
        "",
    ),
    "a cached permit summary is used for another state": (
        SEEDS,
        "engine/permit_cache.h",
        " ^ cached->version;",
        ";",
    ),
    "a cached permit summary is used without its checksum": (
        SEEDS,
        "engine/permit_cache.h",
        "hash_checksum(cached->words, sizeof cached->words) ^ ",
        "",
    ),
    "a cached permit summary is used at an earlier time": (
        "explore 10000 cached-expiry",
        "algorithm/permit_lists.h",
        "lists->valid_from_us <= now / NS_PER_US && ",
        "",
    ),
    "an early time is stamped on a log's entry after a refund": (
        "explore 10000 early-stamp",
        "algorithm/sliding_log.h",
        "    .may_be_newer = log_may_be_newer,",
        "",
    ),
    "an early time is stamped on a permit after a release": (
        "explore 10000 early-stamp",
        "algorithm/concurrency.h",
        "    .may_be_newer = permits_may_be_newer,",
        "",
    ),
    "a denial does not read the slot again": (
        SEEDS,
        "engine/attempt.h",
        "unlikely(!pair_is_unchanged(ref.slot, ref.seen))",
        "false",
    ),
    "a record is evaluated before it is settled": (
        SEEDS,
        "engine/attempt.h",
        "    if (unlikely(!was_settled(algorithm, view, ref)))",
        "if (false)",
    ),
    "a log's cell is written without rechecking the slot": (
        SEEDS,
        "algorithm/log_ring.h",
        "    if ((old & 1) != ring.parity && pair_is_unchanged(slot, seen))",
        "if ((old & 1) != ring.parity)",
    ),
    "a permit's entry is written without rechecking the slot": (
        SEEDS,
        "algorithm/permit_array.h",
        " != fields.parity && pair_is_unchanged(slot, seen))",
        " != fields.parity)",
    ),
    "a window that is refunded to zero keeps its end": (
        "explore 10000 refund-stalled",
        "algorithm/anchored_window.h",
        "used > 0 ? record.state : anchored_ending(params, now), used",
        "record.state, used",
    ),
    "all-or-nothing keeps its charge after losing a race": (
        "explore 10000 both-crossed",
        "check/check_all.c",
        "            multi_check_roll_back(multi);",
        "",
    ),
    "a claim is filled without reading the generation again": (
        SEEDS,
        "engine/slot_alloc.h",
        "    return view_is_current(view) ? ALLOC_OK : ALLOC_STALE;",
        "return ALLOC_OK;",
    ),
    "a migration leaves claims in the old table": (
        SEEDS,
        "engine/migrate.c",
        "        return slot_clear(*ref); /* (B) */",
        "return true;",
    ),
    "a migration does not check that the key is still frozen": (
        SEEDS,
        "engine/migrate.c",
        "    if (pair_is_unchanged(old_ref.slot, old_ref.seen)) /* (C) */",
        "if (true)",
    ),
    "an expired key's claim is left for a stalled migration": (
        "explore 10000 migrate-stalled",
        "engine/migrate.c",
        "            if (drop_expired(view, alloc.fingerprint))",
        "if (true)",
    ),
    "a clock segment starts before the last has ended": (
        CLOCK,
        "region/clock_calibration.h",
        "calibration_floor(segment, now.ns)",
        "0",
    ),
    "the kernel's time is used without rechecking the calibration": (
        CLOCK,
        "region/clock.c",
        "    if (!pair_is_unchanged(&shared->calibration, calibration)) /* (C) */",
        "if (false)",
    ),
    "the first segment after calibration is used at once": (
        CLOCK,
        "region/clock_calibration.h",
        "now.cycles - SEGMENT_CYCLES,",
        "now.cycles,",
        "now.cycles) - length_ns);",
        "now.cycles));",
    ),
    "the kernel's clock takes over behind the counter": (
        CLOCK,
        "region/clock_calibration.h",
        "{MODE_OFF, calibration_floor(old, kernel_ns)}",
        "{MODE_OFF, kernel_ns}",
    ),
    "a lease is spent after its window": (
        LEASES,
        "cluster/lease/lease.h",
        "balance > 0 && seen.now >= seen.expires_ns ? 0 : balance",
        "balance",
    ),
    "a lease is kept into the next window": (
        LEASES,
        "cluster/lease/lease_entry.c",
        "is_new_window ? 0 : KEEP_ALL",
        "is_new_window ? KEEP_ALL - 1 : KEEP_ALL",
    ),
    "credit is renewed for a key that has no room": (
        LEASES,
        "cluster/lease/lease.c",
        " && !(seen.state & LEASE_BARRED)",
        "",
    ),
    "a syncer that has been replaced goes on crediting": (
        LEASES,
        "cluster/lease/lease_entry.c",
        " && lease_unpack(seen.state).term == entry->owner->term",
        "",
    ),
    "a late lease pays for the next window's credit": (
        LEASES,
        "cluster/lease/lease_entry.c",
        "before < 0 && update->granted > 0",
        "false",
    ),
    "an adopted lease is returned to the current window": (
        LEASES,
        "cluster/lease/lease_entry.c",
        "return (int64_t)((at_ns + shared_load(&record->skew_ns)) / NS_PER_US);",
        "return (int64_t)(max_u64(at_ns, now) / NS_PER_US);",
    ),
    "a replaced syncer lists its successor's requests": (
        TAKEOVER,
        "cluster/mailbox/mailbox.c",
        "!leader_holds_term(mailbox->leader_state, term)",
        "term == 0",
    ),
    "a replaced syncer hides its successor's requests": (
        TAKEOVER,
        "cluster/mailbox/mailbox.c",
        "announce(mailbox, serials[--count]);",
        "count--;",
    ),
    "a replaced syncer leaves its successor asleep": (
        TAKEOVER,
        "cluster/mailbox/leader.h",
        "futex_wake(&leader_state->wakeups); /* (D) */",
        "",
    ),
    "a message is accepted without its checksum": (
        MAILBOX,
        "cluster/mailbox/mailbox.c",
        "message.words[MESSAGE_WORDS - 1] == checksum_of(message, serial)",
        "serial",
    ),
    "a withdrawal ignores a reply that has just arrived": (
        MAILBOX,
        "cluster/mailbox/sync_request.c",
        "if (was_answered && ",
        "if (!was_answered && ",
    ),
    "an import leaves the key's slot open to a late charge": (
        RECORDS,
        "engine/override.c",
        "return cas128(ref->slot, old, ref->seen);",
        "ref->seen = old; return true;",
    ),
    "an export ignores a charge that came after it": (
        RECORDS,
        "engine/override.c",
        "cas128(head.slot, head.seen, head_with(head.seen, HEAD_EMPTY, 0))",
        "(record_free_head(head), true)",
    ),
    "a record moves without being frozen": (
        RECORDS,
        "records/table.c",
        "    if (!head_is_frozen(head.seen)) {",
        "if (last == HEAD_EMPTY && !head_is_frozen(head.seen)) {",
    ),
    "a ban that a migration has missed stays in the old table": (
        RECORDS,
        "check/bans.c",
        "if (records_are_current(records))",
        "if (records)",
    ),
    "credit is not returned to a record that has moved": (
        RECORDS,
        "check/credit.c",
        "if (call->credit_milli > 0 && adjust",
        "if (call->action == ACTION_RESET && adjust",
    ),
    "a pool's permit is settled without its key": (
        CAPACITY,
        "fair_share/pool.h",
        "            cas128(key, old, seen); /* (A) */",
        "cas128(key, old, (struct pair){seen.tag == 1 ? 0 : pool->ref.seen.tag, seen.state});",
    ),
    "a late helper overwrites the key of a pool's permit": (
        CAPACITY,
        "fair_share/pool.h",
        "            cas128(key, old, seen); /* (A) */",
        "shared_store(&key->tag, seen.tag);",
    ),
    "a rate's total is not converted to a new limit": (
        CAPACITY,
        "fair_share/rate.c",
        "    if (!old || seen.tag != old->fair.table_offset)",
        "if (!old || seen.tag == old->fair.table_offset)",
    ),
    "a stale caller resets a rate's total": (
        CAPACITY,
        "fair_share/rate.c",
        "    return view_is_current(view); /* (B) */",
        "return true;",
    ),
    "an owner's permit has the same number as an ordinary one": (
        CAPACITY,
        "engine/owner_table.c",
        "uint64_t nonce = 1;",
        "uint64_t nonce = 0;",
    ),
    "a dead owner's cell is freed before its permit": (
        CAPACITY,
        "check/reclaim.c",
        "            release(region_view, &permit, run);",
        "owner_cell_free(permit.claim); release(region_view, &permit, run);",
    ),
    "a waiter takes its cell without a CAS": (
        CAPACITY,
        "check/waiters.c",
        "!cas128(&view->waiters[waiter->index], seen, waiter->cell)",
        "!cas128(&view->waiters[waiter->index], pair_load(&view->waiters[waiter->index]), "
        "waiter->cell) && seen.tag",
    ),
}

# One for the table and one for leases.
QUICK = ["an insertion drops its second scan", "credit is renewed for a key that has no room"]
