#include "record_list.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "number.h"
#include "output.h"

/* The three strings share one allocation, which starts with the key. */
static bool copy_strings(ratemap_record *record)
{
    size_t limit_size = record->limit ? strlen(record->limit) + 1 : 0;
    size_t reason_size = strlen(record->reason) + 1;
    char *key = malloc(record->key.length + 1 + reason_size + limit_size);

    if (!key)
        return false;

    char *end = mempcpy(key, record->key.start, record->key.length);
    *end++ = '\0';
    record->key.start = key;
    record->reason = memcpy(end, record->reason, reason_size);
    if (record->limit)
        record->limit = memcpy(end + reason_size, record->limit, limit_size);
    return true;
}

static void append(const ratemap_record *record, void *context)
{
    struct record_list *list = context;
    ratemap_record copy = *record;
    ratemap_record *records =
        array_try_reserve(list->records, &list->allocated, list->count + 1, sizeof *records);

    if (records)
        list->records = records;
    if (records && copy_strings(&copy))
        records[list->count++] = copy;
    else
        list->is_out_of_memory = true;
}

static void append_network(const ratemap_record *record, void *context)
{
    if (!record->policy)
        append(record, context);
}

static int compare_records(const void *a, const void *b)
{
    const ratemap_record *left = a, *right = b;

    if (left->type != right->type)
        return left->type < right->type ? -1 : 1;
    if (left->policy != right->policy)
        return strcmp(left->policy ? ratemap_policy_name(left->policy) : "",
                      right->policy ? ratemap_policy_name(right->policy) : "");
    return strverscmp(left->key.start, right->key.start);
}

static bool add(struct record_list *list, struct operation *operation, ratemap_query query,
                void (*report)(const ratemap_record *, void *))
{
    query.size = sizeof query;

    int status = ratemap_record_list(operation->map, &query, report, list);
    if (list->count > 1)
        qsort(list->records, list->count, sizeof *list->records, compare_records);
    return operation_check(operation, list->is_out_of_memory ? RATEMAP_ERR_MEMORY : status);
}

bool record_list_add(struct record_list *list, struct operation *operation, ratemap_query query)
{
    return add(list, operation, query, append);
}

bool record_list_add_networks(struct record_list *list, struct operation *operation,
                              ratemap_text key)
{
    return add(list, operation, (ratemap_query){.key = key}, append_network);
}

void record_list_free(struct record_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free((char *)list->records[i].key.start);
    free(list->records);
    *list = (struct record_list){0};
}

const ratemap_record *record_list_find(const struct record_list *list, ratemap_record_type type)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->records[i].type == type)
            return &list->records[i];
    }
    return NULL;
}

bool note_network_bans(struct operation *operation, ratemap_text key)
{
    struct record_list list = {0};
    bool ok = record_list_add_networks(&list, operation, key);

    for (size_t i = 0; ok && i < list.count && !record_list_find(&list, RATEMAP_RECORD_ALLOW); i++)
        operation_note(operation, "the ban of %s still applies; end it with `ratemap unban %s`",
                       list.records[i].key.start, list.records[i].key.start);
    record_list_free(&list);
    return ok;
}

const char *record_type_name(ratemap_record_type type)
{
    static const char *const names[] = {[RATEMAP_RECORD_OVERRIDE] = "override",
                                        [RATEMAP_RECORD_CREDIT] = "credit",
                                        [RATEMAP_RECORD_BAN] = "ban",
                                        [RATEMAP_RECORD_ALLOW] = "allow"};
    return names[type];
}

struct record_value format_record_value(const ratemap_record *record)
{
    struct record_value value;

    if (record->type == RATEMAP_RECORD_CREDIT)
        snprintf(value.text, sizeof value.text, "%s", format_amount(record->amount).text);
    else if (record->weight > 0)
        snprintf(value.text, sizeof value.text, "weight %" PRIu64, record->weight);
    else if (record->burst > 0)
        snprintf(value.text, sizeof value.text, "%s, burst %s", record->limit,
                 format_amount(record->burst).text);
    else
        snprintf(value.text, sizeof value.text, "%s", record->limit ? record->limit : "unlimited");
    return value;
}

void print_record(const ratemap_record *record)
{
    if (record->type == RATEMAP_RECORD_OVERRIDE || record->type == RATEMAP_RECORD_CREDIT)
        printf("%s %s", record_type_name(record->type), format_record_value(record).text);
    else
        fputs(record->type == RATEMAP_RECORD_BAN ? "banned" : "allowed", stdout);
    if (record->duration_ns > 0)
        printf(", %s left", format_time_left(record->duration_ns).text);
    else
        fputs(record->type == RATEMAP_RECORD_BAN ? ", until unbanned" : ", until cleared", stdout);
    if (record->step > 0)
        printf(", step %" PRIu64, record->step);
    if (record->flags & RATEMAP_RECORD_CLUSTER)
        fputs(", on every host", stdout);
    if (record->reason[0]) {
        fputs(", reason: ", stdout);
        write_escaped(stdout, record->reason, strlen(record->reason));
    }
}

json_object *json_for_record(const ratemap_record *record)
{
    if (!record)
        return NULL;

    json_object *object = json_object_new_object();
    json_add_text(object, "type", record_type_name(record->type));
    json_add_text(object, "policy", ratemap_policy_name(record->policy));
    json_add_bytes(object, "key", record->key.start, record->key.length);
    json_add_flag(object, "digest", record->flags & RATEMAP_RECORD_DIGEST);
    json_add_flag(object, "cluster", record->flags & RATEMAP_RECORD_CLUSTER);
    json_add_seconds(object, "expires_after",
                     record->duration_ns ? record->duration_ns : RATEMAP_NEVER);
    if (record->weight > 0) {
        json_add_text(object, "limit", NULL);
        json_add_count(object, "weight", record->weight);
    } else if (record->type == RATEMAP_RECORD_OVERRIDE) {
        json_add_text(object, "limit", record->limit ? record->limit : "unlimited");
        if (record->burst > 0)
            json_add_amount(object, "burst", record->burst);
    } else if (record->type == RATEMAP_RECORD_CREDIT) {
        json_add_amount(object, "amount", record->amount);
    } else {
        json_add_text(object, "reason", record->reason[0] ? record->reason : NULL);
    }
    if (record->type == RATEMAP_RECORD_BAN) {
        json_add_flag(object, "automatic", record->flags & RATEMAP_RECORD_AUTOMATIC);
        json_object_object_add(object, "step",
                               record->step ? json_object_new_uint64(record->step) : NULL);
    }
    return object;
}

void json_add_records(json_object *parent, const char *name, const struct record_list *list,
                      ratemap_record_type type)
{
    json_object *array = json_add_array(parent, name);

    for (size_t i = 0; i < list->count; i++) {
        if (list->records[i].type == type)
            json_append_finished(array, json_for_record(&list->records[i]));
    }
}
