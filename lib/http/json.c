/* cJSON keeps both members if a name is there twice, where most parsers drop one silently. */
#include "http/json.h"

#include <cJSON.h>
#include <stdlib.h>

/* cJSON recurses up to 1,000 times, which would overflow the small stack of a musl thread. */
static bool is_too_deep(struct span text)
{
    bool is_string = false;
    int depth = 0;

    for (size_t i = 0; i < text.length && depth <= JSON_DEPTH_MAX; i++) {
        char byte = text.start[i];

        if (is_string && byte == '\\')
            i++;
        else if (byte == '"')
            is_string = !is_string;
        else if (!is_string)
            depth += (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
    }
    return depth > JSON_DEPTH_MAX;
}

/* A NUL is never valid, and shows that the text is UTF-16 or UTF-32. */
int json_parse(struct span text, struct json **json)
{
    *json = NULL;
    if (span_find(text, '\0') < text.length || is_too_deep(text))
        return RATEMAP_ERR_KEY;

    char *string = strndup(text.start, text.length);
    if (!string)
        return RATEMAP_ERR_MEMORY;
    *json = (struct json *)cJSON_ParseWithOpts(string, NULL, true);
    free(string);
    return *json ? RATEMAP_OK : RATEMAP_ERR_KEY;
}

void json_free(struct json *json)
{
    cJSON_Delete((cJSON *)json);
}

/* Go and ASP.NET ignore the case of a name. */
static bool find_member(const cJSON *object, struct span name, const cJSON **found)
{
    char lower[RATEMAP_NAME_MAX + 1];

    span_copy_lower(lower, sizeof lower, name);
    *found = NULL;
    for (const cJSON *member = object->child; member; member = member->next) {
        if (!span_is(span_of(member->string), lower))
            continue;
        if (*found)
            return false;
        *found = member;
    }
    return true;
}

bool json_find(const struct json *json, const char *path, char buffer[RATEMAP_KEY_MAX],
               struct span *value)
{
    const cJSON *item = (const cJSON *)json;

    *value = span_of("");
    for (struct span rest = span_of(path); rest.length > 0;) {
        if (!cJSON_IsObject(item) || !find_member(item, span_cut(&rest, '.'), &item))
            return false;
        if (!item || cJSON_IsNull(item))
            return true;
    }
    if (cJSON_IsString(item)) {
        *value = span_of(item->valuestring);
        return true;
    }
    if (cJSON_IsObject(item) || cJSON_IsArray(item) ||
        !cJSON_PrintPreallocated((cJSON *)item, buffer, RATEMAP_KEY_MAX, false))
        return false;
    *value = span_of(buffer);
    return true;
}
