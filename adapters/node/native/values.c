/* Converts values and errors between JavaScript and C. */
#include <stdio.h>

#include "addon.h"

struct texts {
    struct texts *next;
    char bytes[];
};

bool throw_type_error(napi_env env, const char *what, const char *expected)
{
    char message[128];

    snprintf(message, sizeof message, "%s must be %s", what, expected);
    napi_throw_type_error(env, "ERR_INVALID_ARG_TYPE", message);
    return false;
}

static bool read_buffer(napi_env env, napi_value value, ratemap_text *text)
{
    bool is_buffer = false;
    void *start;

    if (napi_is_buffer(env, value, &is_buffer) != napi_ok || !is_buffer ||
        napi_get_buffer_info(env, value, &start, &text->length) != napi_ok)
        return false;
    text->start = start ? start : "";
    return true;
}

/* Node gives the bytes of a request as Latin-1. A string's copy has a NUL after it. */
bool read_text(napi_env env, napi_value value, const char *what, enum encoding encoding,
               struct texts **texts, ratemap_text *text)
{
    napi_status (*copy)(napi_env, napi_value, char *, size_t, size_t *) =
        encoding == UTF8 ? napi_get_value_string_utf8 : napi_get_value_string_latin1;

    if (copy(env, value, NULL, 0, &text->length) != napi_ok)
        return read_buffer(env, value, text) || throw_type_error(env, what, "a string");

    struct texts *added = malloc(sizeof *added + text->length + 1);
    if (!added)
        return throw_error(env, RATEMAP_ERR_MEMORY, NULL);
    added->next = *texts;
    *texts = added;
    copy(env, value, added->bytes, text->length + 1, &text->length);
    text->start = added->bytes;
    return true;
}

void texts_free(struct texts *texts)
{
    for (struct texts *next; texts; texts = next) {
        next = texts->next;
        free(texts);
    }
}

bool read_number(napi_env env, napi_value value, const char *what, double *number)
{
    return napi_get_value_double(env, value, number) == napi_ok ||
           throw_type_error(env, what, "a number");
}

bool is_true(napi_env env, napi_value value)
{
    bool result = false;

    napi_get_value_bool(env, value, &result);
    return result;
}

bool is_absent(napi_env env, napi_value value)
{
    napi_valuetype type = napi_undefined;

    napi_typeof(env, value, &type);
    return type == napi_undefined || type == napi_null;
}

napi_value undefined(napi_env env)
{
    napi_value result = NULL;

    napi_get_undefined(env, &result);
    return result;
}

napi_value new_boolean(napi_env env, bool value)
{
    napi_value result = NULL;

    napi_get_boolean(env, value, &result);
    return result;
}

napi_value new_number(napi_env env, double value)
{
    napi_value result = NULL;

    napi_create_double(env, value, &result);
    return result;
}

napi_value new_string(napi_env env, const char *text)
{
    napi_value result = NULL;

    if (text)
        napi_create_string_utf8(env, text, NAPI_AUTO_LENGTH, &result);
    else
        napi_get_null(env, &result);
    return result;
}

static const char *error_code(int code)
{
    switch (code) {
    case RATEMAP_ERR_KEY:
        return "ERR_RATEMAP_KEY";
    case RATEMAP_ERR_COST:
    case RATEMAP_ERR_RANGE:
        return "ERR_RATEMAP_COST";
    case RATEMAP_ERR_REMOVED:
    case RATEMAP_ERR_ARGUMENT:
    case RATEMAP_ERR_COUNTER:
        return "ERR_RATEMAP_POLICY";
    case RATEMAP_ERR_CONFIG:
    case RATEMAP_ERR_UNSUPPORTED:
        return "ERR_RATEMAP_CONFIG";
    case RATEMAP_ERR_UNREACHABLE:
        return "ERR_RATEMAP_UNREACHABLE";
    default:
        return "ERR_RATEMAP_REGION";
    }
}

/* A NULL `message` means the code's standard text. */
napi_value new_error(napi_env env, int code, const char *message)
{
    bool is_range =
        code == RATEMAP_ERR_KEY || code == RATEMAP_ERR_COST || code == RATEMAP_ERR_RANGE;
    napi_value error = NULL;

    (is_range ? napi_create_range_error : napi_create_error)(
        env, new_string(env, error_code(code)),
        new_string(env, message ? message : ratemap_strerror(code)), &error);
    return error;
}

napi_value throw_error(napi_env env, int code, const char *message)
{
    napi_throw(env, new_error(env, code, message));
    return NULL;
}
