/* Finds a field in a JSON body. */
#pragma once

#include <ratemap.h>

#include "base/span.h"

#define JSON_DEPTH_MAX 64

struct json;

/* Returns RATEMAP_OK or an error: RATEMAP_ERR_KEY if the text is not JSON, or is nested deeper than
 * JSON_DEPTH_MAX. Call json_free afterwards, which accepts NULL. */
int json_parse(struct span text, struct json **json);
void json_free(struct json *json);

/* Finds a path such as "user.email". The value is empty if it is missing or null, and may be
 * written to `buffer`. Returns false if a name on the path is there twice, or if a value has the
 * wrong type. */
bool json_find(const struct json *json, const char *path, char buffer[RATEMAP_KEY_MAX],
               struct span *value);
