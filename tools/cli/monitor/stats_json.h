/* Converts a snapshot to JSON, for `stats` and `top`. */
#pragma once

#include "json.h"
#include "metrics/snapshot.h"

json_object *json_for_snapshot(const struct snapshot *snapshot);
