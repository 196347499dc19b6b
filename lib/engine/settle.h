/* Finishing the writes to a side record that its last caller has yet to make. */
#pragma once

#include "engine/view.h"

void settle(const struct view *view, struct slot_ref place);

/* Whether a held place may be judged or replaced. If not, this settles it, and the slot must be
 * read again. */
static ALWAYS_INLINE bool was_settled(const struct algorithm *algorithm, const struct view *view,
                                      struct slot_ref place)
{
    if (!algorithm->is_settled ||
        likely(algorithm->is_settled(&view->params, view_record(view, place))))
        return true;
    settle(view, place);
    return false;
}
