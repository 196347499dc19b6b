#include "worker/find.h"

#include "admin/define.h"
#include "base/sized_struct.h"
#include "worker/maps.h"
#include "worker/report.h"

static ratemap_policy *find_by_name(ratemap *map, struct span name)
{
    char copy[RATEMAP_NAME_MAX + 1];
    bool is_name = span_copy(copy, sizeof copy, name) && strlen(copy) == name.length;

    return is_name ? ratemap_find(map, copy) : NULL;
}

/* Defining a policy that exists makes the map remember its definition. */
static NEVER_INLINE int define_or_explain(ratemap_worker *worker, const ratemap_worker_ref *ref,
                                          struct span text, bool may_define,
                                          ratemap_policy **policy, ratemap_error *error)
{
    bool defines = may_define && is_definition(text);
    ratemap_error cause;

    *policy = defines ? define_policy(ref->map, text, &cause) : NULL;
    if (*policy)
        return RATEMAP_OK;

    /* The policy may be in a catalog that cannot be read, or in a new region. */
    if (!map_refresh(ref->map, error))
        return ratemap_worker_describe_error(worker, ref, NULL, error->code, error);
    if (defines)
        worker_fail(worker, error,
                    cause.code == RATEMAP_ERR_ARGUMENT ? RATEMAP_ERR_REMOVED : cause.code,
                    "cannot define %s: %s", format_quoted(text).text, cause.message);
    else
        worker_fail(worker, error, RATEMAP_ERR_REMOVED,
                    "there is no policy %s; add it and run ratemap apply",
                    format_quoted(text).text);
    return error->code;
}

int worker_find(ratemap_worker *worker, const ratemap_worker_ref *ref, ratemap_text name,
                bool may_define, ratemap_policy **policy, ratemap_error *error)
{
    struct span text = span_from(name);
    const struct definitions *known = &ref->map->definitions;

    if (may_define && known->has_any && (*policy = definitions_find(known, text)))
        return RATEMAP_OK;
    *policy = find_by_name(ref->map, text);
    if (likely(*policy && !(may_define && (*policy)->is_dynamic)))
        return RATEMAP_OK;
    return define_or_explain(worker, ref, text, may_define, policy, error);
}

/* Returns NULL if the worker has no map. Without a reference, it relies on worker.h (B). */
static const ratemap_worker_ref *prepared_ref(ratemap_worker *worker)
{
    struct map_ref *ref = worker->current;
    ratemap_error error;

    if (unlikely(ref && !map_is_current(ref->public.map)) && !map_refresh(ref->public.map, &error))
        ratemap_worker_describe_error(worker, &ref->public, NULL, error.code, NULL);
    if (unlikely(ratemap_worker_needs(worker, NULL)))
        ratemap_worker_prepare(worker, RATEMAP_WORKER_NEEDS_OPEN | RATEMAP_WORKER_NEEDS_SYNCER,
                               &error);
    return (const ratemap_worker_ref *)worker->current;
}

int ratemap_worker_find(ratemap_worker *worker, const ratemap_worker_ref *ref, ratemap_text name,
                        ratemap_policy **policy, ratemap_error *error)
{
    ratemap_error unwanted;

    *policy = NULL;
    error = error ? error : &unwanted;
    if (!ref && !(ref = prepared_ref(worker)))
        return worker_failure(worker, error);
    return worker_find(worker, ref, name, true, policy, error);
}
