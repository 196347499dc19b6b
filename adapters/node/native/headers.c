/* Reads and writes blocks of headers, and merges a response's headers with ours. */
#include <stdio.h>

#include "addon.h"

static ratemap_text take_line(const ratemap_text *block, size_t *cursor)
{
    const char *start = block->start + *cursor;
    const char *end = memchr(start, '\n', block->length - *cursor);
    size_t length = end ? (size_t)(end - start) : block->length - *cursor;

    *cursor += length + (end != NULL);
    return (ratemap_text){start, length};
}

/* A "?" in `name`, which is in lower case, stands for either separator. */
static bool is_name(ratemap_text found, const char *name)
{
    size_t at = 0;

    for (; at < found.length && name[at]; at++) {
        int byte = found.start[at] >= 'A' && found.start[at] <= 'Z' ? found.start[at] | ' '
                                                                    : found.start[at];
        if (name[at] == '?' ? byte != '-' && byte != '_' : byte != name[at])
            return false;
    }
    return at == found.length && !name[at];
}

bool next_in_block(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    const ratemap_text *block = context;

    while (*cursor < block->length) {
        ratemap_text found = take_line(block, cursor);

        *value = take_line(block, cursor);
        if (is_name(found, name))
            return true;
    }
    return false;
}

napi_value block_new(napi_env env, const ratemap_header *headers, size_t count)
{
    char block[sizeof headers->value * 2 * RATEMAP_HEADERS_MAX], *end = block;
    napi_value result = NULL;

    for (size_t i = 0; i < count; i++)
        end = stpcpy(stpcpy(stpcpy(stpcpy(end, headers[i].name), "\n"), headers[i].value), "\n");
    napi_create_string_latin1(env, block, (size_t)(end - block), &result);
    return result;
}

static napi_value merge(napi_env env, ratemap_text ours, ratemap_text theirs)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX] = {0};
    ratemap_header_action actions[RATEMAP_HEADERS_MAX];
    char names[RATEMAP_HEADERS_MAX][32];
    napi_value result = NULL;
    size_t count = 0;

    for (size_t cursor = 0; cursor < ours.length && count < RATEMAP_HEADERS_MAX; count++) {
        ratemap_text name = take_line(&ours, &cursor), value = take_line(&ours, &cursor);
        ratemap_header *header = &headers[count];

        snprintf(names[count], sizeof names[count], "%.*s", (int)name.length, name.start);
        snprintf(header->value, sizeof header->value, "%.*s", (int)value.length, value.start);
        header->name = names[count];
    }
    ratemap_merge_headers(headers, count, next_in_block, &theirs, actions);
    napi_create_array(env, &result);
    for (uint32_t i = 0; i < count; i++)
        napi_set_element(env, result, i, new_number(env, actions[i]));
    return result;
}

napi_value headers_merge(napi_env env, napi_callback_info info)
{
    struct texts *texts = NULL;
    ratemap_text ours, theirs;
    napi_value values[2], result = NULL;

    read_arguments(env, info, values, 2);
    if (read_text(env, values[0], "the headers", LATIN1, &texts, &ours) &&
        read_text(env, values[1], "the headers", LATIN1, &texts, &theirs))
        result = merge(env, ours, theirs);
    texts_free(texts);
    return result;
}
