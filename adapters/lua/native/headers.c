/* Reads headers for the library. That happens inside an RCU read-side section, so this neither
 * allocates nor runs Lua code. */
#include <ctype.h>
#include <string.h>

#include "native.h"

struct headers to_headers(lua_State *lua, int index)
{
    return (struct headers){
        lua, index, lua_istable(lua, index) ? (ratemap_text){NULL, 0} : to_text(lua, index)};
}

static bool is_named(const char *found, size_t length, const char *name)
{
    size_t i = 0;

    while (i < length && name[i] &&
           (name[i] == '?' ? found[i] == '-' || found[i] == '_'
                           : tolower((unsigned char)found[i]) == name[i]))
        i++;
    return i == length && !name[i];
}

/* The cursor is the offset of the next line. A Lua string has a NUL after it. */
static bool next_in_lines(ratemap_text lines, const char *name, size_t *cursor, ratemap_text *value)
{
    size_t name_length = strlen(name);

    while (*cursor < lines.length) {
        const char *line = lines.start + *cursor;
        const char *end = memchr(line, '\n', lines.length - *cursor);
        size_t length = end ? (size_t)(end - line) : lines.length - *cursor;

        *cursor += length + 1;
        if (length > name_length && line[name_length] == ':' && is_named(line, name_length, name)) {
            size_t start = name_length + 1 + (line[name_length + 1] == ' ');

            length -= length > start && line[length - 1] == '\r';
            *value = (ratemap_text){line + start, length - start};
            return true;
        }
    }
    return false;
}

/* Looks at a value or a list on top of the stack, after `skipped` more of them. */
static bool find_value(lua_State *lua, size_t *skipped, ratemap_text *value)
{
    bool is_list = lua_istable(lua, -1);
    size_t count = is_list ? lua_rawlen(lua, -1) : 1;

    if (*skipped >= count) {
        *skipped -= count;
        return false;
    }
    if (is_list)
        lua_rawgeti(lua, -1, (int)*skipped + 1);
    *value = (ratemap_text){"", 0};
    if (lua_type(lua, -1) == LUA_TSTRING)
        value->start = lua_tolstring(lua, -1, &value->length);
    lua_pop(lua, is_list);
    return true;
}

/* The cursor counts the lines that have been given. */
static bool next_in_table(lua_State *lua, int index, const char *name, size_t *cursor,
                          ratemap_text *value)
{
    size_t skipped = (*cursor)++;

    for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1)) {
        size_t length = 0;
        const char *found = lua_type(lua, -2) == LUA_TSTRING ? lua_tolstring(lua, -2, &length) : "";

        if (is_named(found, length, name) && find_value(lua, &skipped, value)) {
            lua_pop(lua, 2);
            return true;
        }
    }
    return false;
}

bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    const struct headers *headers = context;

    return headers->lines.start ? next_in_lines(headers->lines, name, cursor, value)
                                : next_in_table(headers->lua, headers->index, name, cursor, value);
}
