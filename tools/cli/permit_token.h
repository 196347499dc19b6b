/* A request's permits as text, so that an HTTP client can release them: POLICY:HEX[,POLICY:HEX]. */
#pragma once

#include "json.h"

/* Adds the field `permit`, unless the decisions have none. */
void json_add_permit(json_object *object, const ratemap_decision *each, size_t count);
