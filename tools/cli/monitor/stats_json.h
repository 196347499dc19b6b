/* A reading as JSON. */
#pragma once

#include "json.h"
#include "metrics/snapshot.h"

json_object *json_for_reading(const struct reading *reading);
