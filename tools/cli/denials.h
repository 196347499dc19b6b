/* One entry of the denial log, as text and as JSON. `offset_ns` is from wall_offset_ns. */
#pragma once

#include "operation.h"

/* Prints a line such as "denied 3 times (limit), 2027-01-31 10:02:07 to 2027-01-31 10:04:00". */
void print_denial(const ratemap_denial *denial, int64_t offset_ns);
json_object *json_for_denial(const ratemap_denial *denial, int64_t offset_ns);

/* Calls `report` for the denials that the query selects. An address also selects those of the key
 * under which routes count it. */
bool find_denials(struct operation *operation, ratemap_query query,
                  void (*report)(const ratemap_denial *denial, void *context), void *context);

/* Notes why the log cannot have entries for `policy`, or for some policy if that is NULL. */
void note_missing_denials(struct operation *operation, ratemap_policy *policy);
