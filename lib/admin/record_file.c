#include "admin/record_file.h"

#include <stdlib.h>

#include "config/list_file.h"
#include "records/networks.h"

const struct source_kind record_source = {"read", "file", (size_t)64 * 1024 * 1024};

/* Routes count an IPv6 client under its network. */
static struct span as_routes_count(const struct draft_context *context, struct span key,
                                   struct formatted *buffer)
{
    struct address address = address_read(key);

    if (!context->view || address.family == FAMILY_NONE)
        return key;

    struct network client =
        network_of_client(address, context->region_view->revision.catalog->ipv6_prefix);
    *buffer = format_network(&client);
    return span_of(buffer->text);
}

static bool has_control(struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        if ((unsigned char)text.start[i] < ' ' || text.start[i] == '\x7f')
            return true;
    }
    return false;
}

/* Whether the field after a key is the rest of that key, as in "Acme Ltd,5/s". */
static bool continues_key(struct span field, struct span rest)
{
    return field.length > 0 && !byte_is_one_of(field.start[0], "0123456789.") &&
           !span_is(field, "unlimited") &&
           (span_find_any(field, " \t") < field.length || !list_is_blank(rest));
}

/* A blocklist may have a comment right after a network, as in "192.0.2.0/24;SBL1". */
static bool read_line(const struct draft_context *context, const struct source *source,
                      struct span line, unsigned number, struct draft *draft)
{
    bool has_limit = context->record->type == RATEMAP_RECORD_OVERRIDE;
    struct span limit = {"", 0};
    struct formatted buffer;

    if (!context->view)
        line = span_head(line, span_find_any(line, "#;"));

    struct span key = list_take_field(&line, " \t,;");
    if (has_limit)
        limit = list_take_field(&line, ",;#");
    if (has_control(key))
        return fail_at(source, number, "%s has a control character; remove it",
                       format_quoted(key).text);
    if (has_limit && continues_key(limit, line))
        return fail_at(
            source, number,
            "the line is not KEY LIMIT; put quotes around a key that has a space or a comma");
    if (!list_is_blank(line))
        return fail_at(source, number,
                       "%s is unexpected; write %s on each line, and # before a comment",
                       format_quoted(line).text,
                       has_limit       ? "KEY LIMIT"
                       : context->view ? "one key, in quotes if it has a space,"
                                       : "one network");
    return draft_make(context, source,
                      (struct entry){"key", as_routes_count(context, key, &buffer), number}, limit,
                      draft);
}

/* While drafts are sorted, `source` holds their order in the file. */
static int compare_drafts(const void *a, const void *b)
{
    const struct draft *left = a, *right = b;

    if (left->fingerprint != right->fingerprint)
        return left->fingerprint < right->fingerprint ? -1 : 1;
    return left->data.source < right->data.source ? -1 : 1;
}

static void keep_last_of_each(struct drafts *drafts)
{
    size_t kept = 0;

    if (drafts->count > 0)
        qsort(drafts->list, drafts->count, sizeof *drafts->list, compare_drafts);
    for (size_t i = 0; i < drafts->count; i++) {
        kept -= kept > 0 && drafts->list[kept - 1].fingerprint == drafts->list[i].fingerprint;
        drafts->list[kept++] = drafts->list[i];
    }
    drafts->count = kept;
}

bool record_file_read(const struct draft_context *context, const struct source *source,
                      const struct stored_records *capacity, struct drafts *drafts)
{
    struct span rest = source->text;
    size_t allocated = 0;

    *drafts = (struct drafts){0};
    for (unsigned number = 1; rest.length > 0; number++) {
        struct span line = list_take_line(&rest);

        if (list_is_blank(line))
            continue;
        if (drafts->count == allocated) {
            keep_last_of_each(drafts);
            if (drafts->count > capacity->max_records)
                return fail_records_full(capacity, source->error);

            allocated = 2 * drafts->count + 1024;
            struct draft *grown = realloc(drafts->list, allocated * sizeof *grown);
            if (!grown)
                return fail_out_of_memory(source->error);
            drafts->list = grown;
        }
        if (!read_line(context, source, line, number, &drafts->list[drafts->count]))
            return false;
        drafts->list[drafts->count++].data.source = number;
    }
    keep_last_of_each(drafts);
    return true;
}
