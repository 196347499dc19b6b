/* The operations that list records: overrides and bans. */
#include <inttypes.h>
#include <string.h>

#include "number.h"
#include "output.h"
#include "record_list.h"

/* A longer key moves only its own row's reason. */
#define KEY_WIDTH_MAX 43

static const char *policy_cell(const ratemap_record *record)
{
    return record->policy ? ratemap_policy_name(record->policy) : "-";
}

static struct number_text time_cell(const ratemap_record *record)
{
    return record->duration_ns ? format_time_left(record->duration_ns)
                               : (struct number_text){"no end"};
}

static int policy_width(const struct record_list *list)
{
    int width = widen_column(0, "POLICY");

    for (size_t i = 0; i < list->count; i++)
        width = widen_column(width, policy_cell(&list->records[i]));
    return width;
}

static void print_overrides(const struct record_list *list)
{
    int policy = policy_width(list), value = widen_column(0, "VALUE");

    for (size_t i = 0; i < list->count; i++)
        value = widen_column(value, format_record_value(&list->records[i]).text);
    printf("%-8s  %-*s  %-*s  %-8s  KEY\n", "TYPE", policy, "POLICY", value, "VALUE", "LEFT");
    for (const ratemap_record *each = list->records; each < list->records + list->count; each++) {
        printf("%-8s  %-*s  %-*s  %-8s  ", record_type_name(each->type), policy, policy_cell(each),
               value, format_record_value(each).text, time_cell(each).text);
        write_escaped(stdout, each->key.start, each->key.length);
        putchar('\n');
    }
}

static void print_ban(const ratemap_record *record, int policy, int key)
{
    struct number_text step = {"-"};

    if (record->step > 0)
        snprintf(step.text, sizeof step.text, "%" PRIu64, record->step);
    printf("%-5s  %-*s  %-7s  %-8s  %4s  ", record_type_name(record->type), policy,
           policy_cell(record), record->flags & RATEMAP_RECORD_CLUSTER ? "cluster" : "host",
           time_cell(record).text, step.text);
    write_escaped(stdout, record->key.start, record->key.length);
    if (record->reason[0]) {
        printf("%*s  ", key > (int)record->key.length ? key - (int)record->key.length : 0, "");
        write_escaped(stdout, record->reason, strlen(record->reason));
    }
    putchar('\n');
}

static void print_bans(const struct record_list *list)
{
    int policy = policy_width(list), key = widen_column(0, "KEY");

    for (size_t i = 0; i < list->count; i++) {
        if (list->records[i].key.length <= KEY_WIDTH_MAX)
            key = widen_column(key, list->records[i].key.start);
    }
    printf("%-5s  %-*s  %-7s  %-8s  %4s  %-*s  REASON\n", "TYPE", policy, "POLICY", "SCOPE", "LEFT",
           "STEP", key, "KEY");
    for (size_t i = 0; i < list->count; i++)
        print_ban(&list->records[i], policy, key);
}

struct table {
    struct {
        ratemap_record_type type;
        const char *field;
    } parts[2];
    const char *if_empty;
    void (*print)(const struct record_list *list);
};

static bool list_records(struct operation *operation, const struct table *table)
{
    struct record_list list = {0};
    ratemap_query query = {0};
    bool ok = operation_find_policy(operation, &query.policy);

    for (size_t i = 0; ok && i < 2; i++) {
        query.type = table->parts[i].type;
        ok = record_list_add(&list, operation, query);
    }
    if (ok && wants_json(operation)) {
        json_object *result = operation_result(operation);
        for (size_t i = 0; i < 2; i++)
            json_add_records(result, table->parts[i].field, &list, table->parts[i].type);
    } else if (ok && list.count == 0) {
        puts(table->if_empty);
    } else if (ok) {
        table->print(&list);
    }
    record_list_free(&list);
    return ok;
}

bool run_overrides(struct operation *operation)
{
    static const struct table table = {
        {{RATEMAP_RECORD_OVERRIDE, "overrides"}, {RATEMAP_RECORD_CREDIT, "credits"}},
        "no overrides or credits",
        print_overrides,
    };
    return list_records(operation, &table);
}

bool run_bans(struct operation *operation)
{
    static const struct table table = {
        {{RATEMAP_RECORD_BAN, "bans"}, {RATEMAP_RECORD_ALLOW, "allowed"}},
        "no bans or allowed networks",
        print_bans,
    };
    return list_records(operation, &table);
}
