/* Reads and builds headers. The library reads them inside an RCU read-side section, so the
 * callbacks only scan existing objects, and neither allocate nor run Ruby code. */
#include "native.h"

static bool is_separator(char byte)
{
    return byte == '-' || byte == '_' || byte == '?';
}

static bool is_named(VALUE found, long skipped, const char *name)
{
    if (!RB_TYPE_P(found, T_STRING) || RSTRING_LEN(found) != skipped + (long)strlen(name))
        return false;
    for (const char *at = RSTRING_PTR(found) + skipped; *name; at++, name++) {
        if (is_separator(*name) ? !is_separator(*at) : rb_tolower(*at) != *name)
            return false;
    }
    return true;
}

struct search {
    const char *name, *prefix;
    VALUE value;
};

static int find_variable(VALUE variable, VALUE value, VALUE data)
{
    struct search *search = (struct search *)data; /* NOLINT(performance-no-int-to-ptr) */
    size_t skipped = strlen(search->prefix);

    if (!is_named(variable, (long)skipped, search->name) ||
        memcmp(RSTRING_PTR(variable), search->prefix, skipped) != 0)
        return ST_CONTINUE;
    search->value = value;
    return ST_STOP;
}

static bool read_value(VALUE string, ratemap_text *value)
{
    if (RB_TYPE_P(string, T_STRING))
        *value = text_of(string, "");
    return RB_TYPE_P(string, T_STRING);
}

/* The server has joined a header's lines, so there is at most one. */
bool next_in_env(void *env, const char *name, size_t *cursor, ratemap_text *value)
{
    bool is_bare = strcmp(name, "content-type") == 0 || strcmp(name, "content-length") == 0;
    struct search search = {name, is_bare ? "" : "HTTP_", Qnil};

    if ((*cursor)++ == 0)
        rb_hash_foreach(*(VALUE *)env, find_variable, (VALUE)&search);
    return read_value(search.value, value);
}

bool next_in_array(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    VALUE array = *(VALUE *)context;

    while ((long)*cursor < RARRAY_LEN(array)) {
        long at = (long)*cursor;

        *cursor += 2;
        if (is_named(rb_ary_entry(array, at), 0, name) &&
            read_value(rb_ary_entry(array, at + 1), value))
            return true;
    }
    return false;
}

/* Rack 3 wants names in lower case. */
VALUE headers_new(const ratemap_header *headers, size_t count)
{
    VALUE hash = rb_hash_new();

    for (size_t i = 0; i < count; i++) {
        VALUE name = rb_usascii_str_new_cstr(headers[i].name);

        for (char *at = RSTRING_PTR(name); *at; at++)
            *at = (char)rb_tolower(*at);
        rb_hash_aset(hash, rb_obj_freeze(name), rb_utf8_str_new_cstr(headers[i].value));
    }
    return hash;
}
