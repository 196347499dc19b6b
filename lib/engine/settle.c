#include "engine/settle.h"

#include "table/insert.h"

/* Without one, as in a damaged region, the key starts afresh. */
static struct origin origin_of(const struct view *view, uint64_t fingerprint)
{
    const struct view *old = view->previous;
    struct survey survey;

    if (old && old->algorithm == view->algorithm) {
        survey_take(&survey, &old->table, fingerprint);
        const struct place *place = survey_find(&survey, fingerprint, SLOT_FROZEN);
        place = place ? place : survey_find(&survey, fingerprint, SLOT_MOVED);
        if (place)
            return (struct origin){&old->params, view_record(old, *place), 0};
    }
    return (struct origin){&view->params, {0, NULL}, 0};
}

void settle(const struct view *view, struct place place)
{
    const struct algorithm *algorithm = view->algorithm;
    shared_word *cells = table_cells(&view->table, place.slot);

    if (algorithm->is_copying(&view->params, place.seen.state))
        algorithm->copy(&view->params, place.slot, place.seen, cells,
                        origin_of(view, fingerprint_of(place.seen.tag)));
    else
        algorithm->settle(&view->params, place.slot, place.seen, cells,
                          timeline_latest(&view->timeline));
}
