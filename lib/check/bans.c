#include "check/bans.h"

#include <stdio.h>

#include "base/append.h"
#include "handle/map.h"
#include "records/auto_ban.h"
#include "records/networks.h"

/* A key returns to the first step once it has been unbanned for as long as the longest step. */
static uint16_t next_step(const struct ban_rule *rule, const struct record_ref *last, uint64_t now,
                          uint64_t *version)
{
    struct record_data data;

    if (!last->head.slot || !record_read_fields(last, &data))
        return 1;
    *version = data.version;

    uint64_t ended_ns = last->head.seen.state;
    bool is_forgotten = ended_ns == 0 || now >= ended_ns + ban_rule_longest_ns(rule);
    return is_forgotten ? 1 : (uint16_t)min_u64(data.ban.step + UINT64_C(1), rule->step_count);
}

static uint8_t flag_if_lifted(const struct record_ref *last)
{
    return last->head.slot && last->head.seen.state == 0 ? RECORD_AFTER_UNBAN : 0;
}

/* Replaces `last`. If the index has no room, the request is only denied, and that is counted. */
static enum link_result put_ban(const struct records *records, uint64_t fingerprint,
                                uint64_t until_ns, const struct record_data *data,
                                const struct record_ref *last, uint64_t now)
{
    const struct record_table *table = &records->current;
    struct record_ref old = last->table == table ? *last : record_find_in(table, fingerprint);

    /* Somebody has banned the key since the caller looked. */
    if (last->table != table && old.head.slot && filter_may_contain(table->filter, fingerprint))
        return LINK_RACED;

    enum link_result result =
        auto_ban_put(table, (struct pair){fingerprint | HEAD_ACTIVE, until_ns}, data, &old, now);

    if (result == LINK_NO_ROOM)
        shared_increment(&table->header->evicted_bans);

    if (records_are_current(records))
        return result;

    /* A migration that began meanwhile may have missed the ban, so the next attempt must not find
     * it here. A later step has replaced a record, and the migration moves one of the two. */
    struct slot_ref own = record_find_active(table, fingerprint).head;
    if (result == LINK_DONE && own.slot && own.seen.state == until_ns &&
        (data->ban.step == 1 || data->ban.cause != 0))
        cas128(own.slot, own.seen, head_with(own.seen, HEAD_EMPTY, 0));
    return LINK_RACED;
}

struct check_result ban_start(const struct view *view, const struct call *call,
                              const struct record_ref *last, struct check_result denial,
                              ratemap_decision *out)
{
    const struct ban_rule *rule = &view->policy.ban;
    uint64_t fingerprint = record_fingerprint(call->fingerprint, view->salt, RATEMAP_RECORD_BAN);
    uint64_t now = denial.now, version = 0;
    uint16_t step = next_step(rule, last, now, &version);
    uint64_t wait_ns = out->retry_after_ns > 0 ? (uint64_t)out->retry_after_ns : 0;
    uint64_t until_ns = min_u64(now + max_u64(rule->steps_ns[step - 1], wait_ns), NO_END - 1);
    bool hides_key = !view->policy.record_keys ||
                     view_has_credential(view, (struct span){call->key, call->key_len});
    struct record_data data = {
        .policy = policy_id(view->salt),
        .type = RATEMAP_RECORD_BAN,
        .flags = (view->local ? RECORD_CLUSTER : 0) | (hides_key ? RECORD_HIDES_KEY : 0) |
                 flag_if_lifted(last),
        .expires_ns = min_u64(until_ns + ban_rule_longest_ns(rule), NO_END),
        .version = view->local ? version_after(version) : 0,
        .ban = {.step = step},
    };

    if (call->key_len <= RECORD_KEY_BYTES && (view->local || !hides_key)) {
        data.key_length = (uint8_t)call->key_len;
        memcpy(data.ban.text, call->key, call->key_len);
    }

    enum link_result result = put_ban(view->records, fingerprint, until_ns, &data, last, now);
    if (result != LINK_DONE)
        return result == LINK_RACED ? UNFINISHED : denial;

    shared_increment(&view->block->bans_started);
    decision_set_banned(out, time_left_ns(until_ns, now));
    if (rule->scope == BAN_SCOPE_CLIENT)
        out->reserved[STARTED_CLIENT_BAN] = fingerprint;
    denial.flags |= RESULT_BANNED;
    return denial;
}

bool ban_end(const struct record_ref *ban)
{
    struct pair head = ban->head.seen;

    if (head.state == 0)
        return true;
    if (!cas128(ban->head.slot, head, (struct pair){head.tag, 0}))
        return false;
    record_touch(ban);
    return true;
}

/* The client's ban is a copy of the key's, and its reason names the policy. */
static struct record_data client_ban_data(const struct record_data *cause, uint64_t fingerprint,
                                          const struct network *network, const char *policy)
{
    struct record_data data = {
        .type = RATEMAP_RECORD_BAN,
        .flags = cause->flags & RECORD_CLUSTER,
        .key_length = sizeof *network,
        .expires_ns = cause->expires_ns,
        .ban = {.cause = fingerprint, .step = cause->ban.step},
    };
    char *reason = mempcpy(data.ban.text, network, sizeof *network);

    data.ban.reason_length = (uint16_t)(put_text(put_text(reason, "policy "), policy) - reason);
    return data;
}

/* Returns false if it must be tried again. */
static bool try_ban_client(const ratemap *map, const struct region_view *region_view,
                           uint64_t cause_fingerprint, const struct address *address)
{
    const struct records *records = &region_view->records;
    struct network network =
        network_of_client(*address, region_view->revision.catalog->ipv6_prefix);
    uint64_t fingerprint = record_fingerprint(network_fingerprint(map->region.secret, &network), 0,
                                              RATEMAP_RECORD_BAN);
    struct record_ref cause, last;
    struct record_data cause_data;

    if (!records_find(records, cause_fingerprint, &cause) ||
        !records_find(records, fingerprint, &last))
        return false;
    if (!cause.head.slot || (last.head.slot && last.head.seen.state >= cause.head.seen.state))
        return true;
    if (!record_read_fields(&cause, &cause_data))
        return false;

    const struct view *view = region_view_find_id(region_view, cause_data.policy);
    if (!view)
        return true;

    struct record_data data =
        client_ban_data(&cause_data, cause_fingerprint, &network, view->policy.name);
    if (data.flags & RECORD_CLUSTER)
        data.version = version_after(last.head.slot ? shared_load(RECORD_WORD(&last, version)) : 0);
    data.flags |= flag_if_lifted(&last);
    network_announce(&records->current, &network, true);
    return put_ban(records, fingerprint, cause.head.seen.state, &data, &last,
                   policy_clock_latest(&view->policy_clock)) != LINK_RACED;
}

void ban_client(const ratemap_decision *decision, const struct address *address)
{
    uint64_t cause = decision->reserved[STARTED_CLIENT_BAN];
    ratemap_error ignored;

    if (cause == 0 || address_bits(address) == 0)
        return;

    ratemap *map = decision->policy->map;
    for (bool is_done = false; !is_done && map_refresh(map, &ignored);) {
        is_done = try_ban_client(map, map_read_lock(map), cause, address);
        urcu_bp_read_unlock();
    }
}
