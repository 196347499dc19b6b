/* Stands in for json.c in a build without cJSON. Such a build refuses a file with a json: key, but
 * may still find one in a region. */
#include "http/json.h"

int json_parse(struct span text, struct json **json)
{
    (void)text;
    *json = NULL;
    return RATEMAP_ERR_UNSUPPORTED;
}

void json_free(struct json *json)
{
    (void)json;
}

bool json_find(const struct json *json, const char *path, char buffer[RATEMAP_KEY_MAX],
               struct span *value)
{
    (void)json;
    (void)path;
    *value = (struct span){buffer, 0};
    return false;
}
