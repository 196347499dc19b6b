/* Settles a key: completes the writes to its side record that must follow the last CAS. */
#pragma once

#include "engine/view.h"

void settle(const struct view *view, struct slot_ref ref);

/* Whether an occupied slot may be evaluated or replaced. If not, this settles it, and the caller
 * must read the slot again. */
static ALWAYS_INLINE bool was_settled(const struct algorithm *algorithm, const struct view *view,
                                      struct slot_ref ref)
{
    if (!algorithm->is_settled ||
        likely(algorithm->is_settled(&view->params, view_record(view, ref))))
        return true;
    settle(view, ref);
    return false;
}
