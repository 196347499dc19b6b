/* The operations that set and clear records, and the one that saves them. */
#include <stdlib.h>
#include <string.h>

#include "cluster_status.h"
#include "number.h"
#include "output.h"
#include "record_list.h"

#define REFUSE(operation, ...) operation_fail(operation, RATEMAP_ERR_ARGUMENT, __VA_ARGS__)

static bool read_positive(struct operation *operation, const char *name, const char *text,
                          double *amount)
{
    return !text || (parse_cost(text, amount) && *amount > 0) ||
           REFUSE(operation, "%s \"%.*s\" must be a decimal number above 0", name,
                  quoted_length(text), text);
}

static bool read_weight(struct operation *operation, ratemap_record *record)
{
    const char *text = option_of(operation, OPTION_WEIGHT);
    int weight = 0;

    if (text && !parse_positive_integer(text, RATEMAP_WEIGHT_MAX, &weight))
        return REFUSE(operation, "weight \"%.*s\" " POSITIVE_INTEGER_RULE, quoted_length(text),
                      text, RATEMAP_WEIGHT_MAX);
    record->weight = (uint64_t)weight;
    return true;
}

static bool read_record(struct operation *operation, ratemap_record *record)
{
    const char *duration = option_of(operation, OPTION_FOR);

    record->size = sizeof *record;
    record->key = operation->key;
    record->limit = option_of(operation, OPTION_LIMIT);
    record->reason = option_of(operation, OPTION_REASON);
    record->flags = (option_of(operation, OPTION_UNLIMITED) ? RATEMAP_RECORD_UNLIMITED : 0U) |
                    (option_of(operation, OPTION_CLUSTER) ? RATEMAP_RECORD_CLUSTER : 0U);
    return operation_find_policy(operation, &record->policy) &&
           read_positive(operation, "burst", option_of(operation, OPTION_BURST), &record->burst) &&
           read_positive(operation, "amount", operation->amount, &record->amount) &&
           read_weight(operation, record) &&
           (!duration ||
            ratemap_parse_duration(text_of(duration), &record->duration_ns, &operation->error));
}

static bool refuse_with(struct operation *operation, enum option_id given, uint64_t others)
{
    for (enum option_id other = 0; other < OPTION_COUNT; other++) {
        if ((others & TAKES(other)) && option_of(operation, other))
            return REFUSE(operation, "use either --%s or --%s, not both", option_name(given),
                          option_name(other));
    }
    return true;
}

static void note_if_unsynced(struct operation *operation)
{
    ratemap_sync_stats sync = get_sync_stats(operation->map);
    ratemap_record_stats stats = {.size = sizeof stats};

    if (sync.is_needed && !sync.is_reachable &&
        ratemap_region_record_stats(operation->map, &stats) == RATEMAP_OK && stats.unsynced > 0)
        operation_note(operation,
                       "changes to cluster records stay on this host for now, because %s",
                       unreachable_cause(operation->map));
}

static void note_if_dry_run(struct operation *operation, const ratemap_record *record)
{
    ratemap_policy_info info = {.size = sizeof info};

    if (record->type == RATEMAP_RECORD_BAN &&
        ratemap_policy_describe(record->policy, &info) == RATEMAP_OK && info.dry_run)
        operation_note(operation, "policy %s is a dry run, so a ban in it denies nothing",
                       operation->policy);
}

static long prefix_length(const ratemap_record *record)
{
    const char *slash = strchr(record->key.start, '/');
    return slash ? strtol(slash + 1, NULL, 10) : INT16_MAX;
}

/* The list also has the wider networks, and the library may spell a range differently. */
static const ratemap_record *find_network(const struct record_list *list, const ratemap_record *set)
{
    const ratemap_record *narrowest = NULL;

    for (const ratemap_record *each = list->records; each < list->records + list->count; each++) {
        if (each->type != set->type)
            continue;
        if (text_equals(each->key, set->key))
            return each;
        if (!narrowest || prefix_length(each) > prefix_length(narrowest))
            narrowest = each;
    }
    return narrowest;
}

/* Reads the record back, because only the library knows its total, its end and how to show its key.
 */
static bool report_record(struct operation *operation, const ratemap_record *set)
{
    struct record_list list = {0};
    ratemap_query query = {.policy = set->policy, .key = set->key, .type = set->type};
    bool ok = set->policy ? record_list_add(&list, operation, query)
                          : record_list_add_networks(&list, operation, set->key);
    const ratemap_record *allowed = record_list_find(&list, RATEMAP_RECORD_ALLOW);
    const ratemap_record *record =
        set->policy ? record_list_find(&list, set->type) : find_network(&list, set);

    if (ok && set->type == RATEMAP_RECORD_BAN && allowed)
        operation_note(operation, "the ban has no effect while %s is allowed", allowed->key.start);
    if (ok && !record)
        operation_note(operation, "the record was set, but has already ended");
    if (ok && wants_json(operation)) {
        json_add_count(operation_result(operation), "set", 1);
        json_object_object_add(operation->result, "record", json_for_record(record));
    } else if (ok && record) {
        if (record->policy)
            printf("%s ", operation->policy);
        write_escaped(stdout, record->key.start, record->key.length);
        fputs(": ", stdout);
        print_record(record);
        putchar('\n');
    }
    record_list_free(&list);
    return ok;
}

static bool set(struct operation *operation, ratemap_record record)
{
    char address[RATEMAP_ADDRESS_KEY_SIZE];

    record.key = routed_key(operation->map, record.key, address);
    if (record.type == RATEMAP_RECORD_BAN && !record.policy && record.key.start != address &&
        !strchr(record.key.start, '/'))
        return REFUSE(operation,
                      "\"%.*s\" is not an IP address or CIDR range; to ban a key, name its policy "
                      "with --policy",
                      quoted_length(record.key.start), record.key.start);
    return ratemap_record_set(operation->map, &record, &operation->error) >= 0 &&
           report_record(operation, &record);
}

static void report_count(struct operation *operation, const char *verb, int count)
{
    if (wants_json(operation))
        json_add_count(operation_result(operation), verb, (uint64_t)count);
    else
        printf("%d record%s %s\n", count, count == 1 ? "" : "s", verb);
}

static bool import(struct operation *operation, const ratemap_record *model, const char *path)
{
    int count = ratemap_record_import(
        operation->map, model, strcmp(path, "-") == 0 ? "/dev/stdin" : path, &operation->error);

    if (count == 0)
        operation_note(operation, "%s has no entries, so nothing was set", path);
    if (count >= 0)
        report_count(operation, "set", count);
    return count >= 0;
}

static const char *nothing_to_clear(const ratemap_record *record)
{
    if (record->type == RATEMAP_RECORD_ALLOW)
        return "exactly this network is not allowed; `ratemap bans` lists those that are";
    if (record->type == RATEMAP_RECORD_BAN)
        return "the key has no ban of its own";
    return record->type == RATEMAP_RECORD_CREDIT ? "the key has no credit"
                                                 : "the key has no override";
}

/* A script may use an address as it is written, so that key is cleared too. */
static bool clear(struct operation *operation, ratemap_record record)
{
    char address[RATEMAP_ADDRESS_KEY_SIZE];
    int count = ratemap_record_clear(operation->map, &record, &operation->error), more = 0;

    record.key = routed_key(operation->map, record.key, address);
    if (count >= 0 && !text_equals(record.key, operation->key))
        more = ratemap_record_clear(operation->map, &record, &operation->error);
    if (count < 0 || more < 0)
        return false;
    if (count + more == 0)
        operation_note(operation, "nothing changed, because %s", nothing_to_clear(&record));
    if (record.type == RATEMAP_RECORD_BAN && !note_network_bans(operation, operation->key))
        return false;
    report_count(operation, "removed", count + more);
    return true;
}

static bool change(struct operation *operation, ratemap_record_type type, bool clears)
{
    const uint64_t limits =
        TAKES(OPTION_LIMIT) | TAKES(OPTION_BURST) | TAKES(OPTION_WEIGHT) | TAKES(OPTION_UNLIMITED);
    const uint64_t values = limits | TAKES(OPTION_FOR) | TAKES(OPTION_REASON) | TAKES(OPTION_FROM);
    const char *path = option_of(operation, OPTION_FROM);
    ratemap_record record = {.type = type};

    if (path && operation->key.start)
        return REFUSE(operation, "give either a key or --from FILE, not both");
    if (!path && !operation->key.start)
        return REFUSE(operation, "give %s, or --from FILE",
                      operation->policy ? "a key" : "an address or a network");
    if ((clears && !refuse_with(operation, OPTION_CLEAR, values)) ||
        (path && !refuse_with(operation, OPTION_FROM, limits)) || !read_record(operation, &record))
        return false;

    bool ok = clears ? clear(operation, record)
              : path ? import(operation, &record, path)
                     : set(operation, record);
    if (ok && !clears)
        note_if_dry_run(operation, &record);
    if (ok)
        note_if_unsynced(operation);
    return ok;
}

static bool is_clearing(const struct operation *operation)
{
    return option_of(operation, OPTION_CLEAR) != NULL;
}

bool run_override(struct operation *operation)
{
    if (!is_clearing(operation) && !option_of(operation, OPTION_LIMIT) &&
        !option_of(operation, OPTION_WEIGHT) && !option_of(operation, OPTION_UNLIMITED) &&
        !option_of(operation, OPTION_FROM))
        return REFUSE(operation, "an override needs --limit, --weight, --unlimited or --clear");
    return change(operation, RATEMAP_RECORD_OVERRIDE, is_clearing(operation));
}

bool run_grant(struct operation *operation)
{
    if (is_clearing(operation) == (operation->amount != NULL))
        return REFUSE(operation, "give either an amount or --clear");
    return change(operation, RATEMAP_RECORD_CREDIT, is_clearing(operation));
}

bool run_ban(struct operation *operation)
{
    return change(operation, RATEMAP_RECORD_BAN, false);
}

bool run_unban(struct operation *operation)
{
    return change(operation, RATEMAP_RECORD_BAN, true);
}

bool run_allow(struct operation *operation)
{
    return change(operation, RATEMAP_RECORD_ALLOW, is_clearing(operation));
}

bool run_save(struct operation *operation)
{
    const char *path = operation->file ? operation->file : ratemap_snapshot_path(operation->map);

    if (ratemap_save(operation->map, path, &operation->error) < 0)
        return false;
    if (wants_json(operation)) {
        json_add_text(operation_result(operation), "saved", path);
    } else {
        fputs("saved to ", stdout);
        write_escaped(stdout, path, text_of(path).length);
        putchar('\n');
    }
    return true;
}
