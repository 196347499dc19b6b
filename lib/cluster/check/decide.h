/* Decides for a cluster policy's key: from its lease, else in Redis, else by `on_unreachable`. */
#pragma once

#include "engine/view.h"

/* Never blocks. After RESULT_PENDING, call it again with the same sync request. A call without a
 * sync request sends nothing, and `out` then reports it as admitted for the time being. */
struct check_result cluster_decide(const struct view *view, struct call *call,
                                   ratemap_decision *out);
