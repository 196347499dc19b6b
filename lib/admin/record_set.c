/* The public calls that add records. */
#include <stdlib.h>

#include "admin/record_file.h"
#include "base/sized_struct.h"
#include "control/lock.h"
#include "control/record_sweep.h"

/* Keeps a total exact in the doubles of the Redis script. */
#define CREDIT_MILLI_MAX (4 * THOUSAND * MILLION * MILLION)

/* The total rises before the balance, so that the balance is never above it. */
static bool add_to_credit(const struct record_ref *ref, const struct record_data *old,
                          const struct draft *draft, ratemap_error *error)
{
    uint64_t granted_milli = old->credit.granted_milli + draft->state;

    if (granted_milli > CREDIT_MILLI_MAX)
        return fail(error, RATEMAP_ERR_ARGUMENT,
                    "the key's credit would be too large; clear it first");

    shared_store(RECORD_WORD(ref, credit.granted_milli), granted_milli);
    shared_store(RECORD_WORD(ref, expires_ns), max_u64(old->expires_ns, draft->data.expires_ns));
    for (struct pair seen = ref->head.seen;
         !cas128(ref->head.slot, seen, (struct pair){seen.tag, seen.state + draft->state});)
        seen = pair_load(ref->head.slot);
    record_touch(ref);
    return true;
}

/* A host whose clock is behind must still replace the version that it has. */
static bool put_after_old(const struct region_view *region_view, struct draft draft)
{
    struct record_data old;

    if (record_find_settled(region_view, draft.fingerprint, &old).head.slot) {
        draft.data.version = version_after(old.version);
        /* Otherwise Redis would take this for a grant that adds to the credit that has ended. */
        if (draft.data.type == RATEMAP_RECORD_CREDIT)
            draft.data.credit.base_version = old.credit.base_version;
    }
    return record_put(region_view, draft, NULL);
}

static bool write_drafts(struct locked_map *locked, struct drafts drafts, ratemap_error *error)
{
    struct stored_records capacity = locked_record_capacity(locked);

    if (drafts.count > capacity.max_records)
        return fail_records_full(&capacity, error);
    if (drafts.count == 0 || !locked_add_records(locked, error))
        return drafts.count == 0;

    const struct region_view *region_view = locked->region_view;
    if (!records_have_room(region_view, drafts.list, drafts.count)) {
        if (!records_sweep(region_view, error))
            return false;
        if (!records_have_room(region_view, drafts.list, drafts.count))
            return fail_records_full(&capacity, error);
    }
    for (size_t i = 0; i < drafts.count; i++) {
        if (!put_after_old(region_view, drafts.list[i]))
            return fail_records_full(&capacity, error);
    }
    return true;
}

static bool set_one(struct locked_map *locked, const ratemap_record *record, ratemap_error *error)
{
    const char *limit = record->flags & RATEMAP_RECORD_UNLIMITED ? "unlimited" : record->limit;
    struct source source = {.error = error};
    struct draft_context context;
    struct draft draft;
    struct record_data old;

    if (!draft_context_init(&context, locked->map, locked->region_view, record, error) ||
        !draft_make(&context, &source, (struct entry){"key", span_from(record->key), 1},
                    span_trim(span_of(limit ? limit : "")), &draft))
        return false;

    if (record->type == RATEMAP_RECORD_CREDIT && locked->region_view->records.current.header) {
        struct record_ref ref = record_find_settled(locked->region_view, draft.fingerprint, &old);
        if (ref.head.slot && context.now < old.expires_ns)
            return add_to_credit(&ref, &old, &draft, error);
    }
    return write_drafts(locked, (struct drafts){&draft, 1}, error);
}

int ratemap_record_set(ratemap *map, const ratemap_record *record, ratemap_error *error)
{
    struct locked_map locked;
    ratemap_error ignored;

    error = error ? error : &ignored;
    if (!record_check_arguments(map, record, error) ||
        !map_lock(map, RECONFIGURE_TIMEOUT_NS, &locked, error))
        return error->code;
    if (set_one(&locked, record, error))
        *error = (ratemap_error){0};
    map_unlock(&locked);
    return error->code;
}

static int import(ratemap *map, const ratemap_record *model, const struct source *source)
{
    ratemap_error *error = source->error;
    struct locked_map locked;
    struct draft_context context;
    struct drafts drafts = {0};

    if (!map_lock(map, RECONFIGURE_TIMEOUT_NS, &locked, error))
        return error->code;

    struct stored_records capacity = locked_record_capacity(&locked);
    if (draft_context_init(&context, map, locked.region_view, model, error) &&
        record_file_read(&context, source, &capacity, &drafts) &&
        write_drafts(&locked, drafts, error))
        *error = (ratemap_error){0};
    map_unlock(&locked);
    free(drafts.list);
    return error->code ? error->code : (int)drafts.count;
}

int ratemap_record_import(ratemap *map, const ratemap_record *model, const char *path,
                          ratemap_error *error)
{
    ratemap_error ignored;
    struct source source;
    char *storage = NULL;

    error = error ? error : &ignored;
    if (!record_check_arguments(map, model, error))
        return error->code;
    if (!path || model->type == RATEMAP_RECORD_CREDIT || model->limit || model->weight ||
        (model->flags & RATEMAP_RECORD_UNLIMITED)) {
        fail(error, RATEMAP_ERR_ARGUMENT,
             "an import needs a path, takes its limits from the file, and cannot grant credit");
        return error->code;
    }

    /* The file is read before the lock is taken, because it may be a pipe. */
    int result = source_from_file(&source, &record_source, path, &storage, error)
                     ? import(map, model, &source)
                     : error->code;
    free(storage);
    return result;
}
