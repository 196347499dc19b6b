#include "json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "number.h"
#include "output.h"

#define REPLACEMENT       "\xef\xbf\xbd"
#define REPLACEMENT_BYTES (sizeof REPLACEMENT - 1)

/* No value is longer than a key. */
#define TEXT_BYTES_MAX RATEMAP_KEY_MAX

json_object *json_for_bytes(const char *bytes, size_t length)
{
    char valid[TEXT_BYTES_MAX * REPLACEMENT_BYTES];
    char *end = valid;

    length = length < TEXT_BYTES_MAX ? length : TEXT_BYTES_MAX;
    for (size_t at = 0; at < length;) {
        size_t width = utf8_next(bytes + at, length - at).length;
        end =
            width ? mempcpy(end, bytes + at, width) : mempcpy(end, REPLACEMENT, REPLACEMENT_BYTES);
        at += width ? width : 1;
    }
    return json_object_new_string_len(valid, (int)(end - valid));
}

void json_add_bytes(json_object *object, const char *name, const char *bytes, size_t length)
{
    json_object_object_add(object, name, json_for_bytes(bytes, length));
}

void json_add_text(json_object *object, const char *name, const char *text)
{
    if (text)
        json_add_bytes(object, name, text, strlen(text));
    else
        json_object_object_add(object, name, NULL);
}

void json_add_flag(json_object *object, const char *name, bool flag)
{
    json_object_object_add(object, name, json_object_new_boolean(flag));
}

void json_add_count(json_object *object, const char *name, uint64_t count)
{
    json_object_object_add(object, name, json_object_new_uint64(count));
}

void json_add_amount(json_object *object, const char *name, double amount)
{
    json_object_object_add(
        object, name,
        isinf(amount) ? NULL : json_object_new_double_s(amount, format_amount(amount).text));
}

void json_add_seconds(json_object *object, const char *name, int64_t ns)
{
    double seconds = (double)ns / (double)NS_PER_SECOND;
    json_object_object_add(
        object, name,
        ns == RATEMAP_NEVER ? NULL : json_object_new_double_s(seconds, format_seconds(ns).text));
}

json_object *json_add_object(json_object *parent, const char *name)
{
    json_object *child = json_object_new_object();
    json_object_object_add(parent, name, child);
    return child;
}

json_object *json_append_object(json_object *array)
{
    json_object *child = json_object_new_object();
    json_object_array_add(array, child);
    return child;
}

json_object *json_add_array(json_object *parent, const char *name)
{
    json_object *child = json_object_new_array();
    json_object_object_add(parent, name, child);
    return child;
}

void json_append_finished(json_object *array, json_object *object)
{
    const char *text = json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE);
    char *copy = text ? strdup(text) : NULL;
    json_object *holder = copy ? json_object_new_boolean(true) : NULL;

    if (!holder) {
        free(copy);
        json_object_array_add(array, object);
        return;
    }
    json_object_set_serializer(holder, json_object_userdata_to_json_string, copy,
                               json_object_free_userdata);
    json_object_array_add(array, holder);
    json_object_put(object);
}

void json_add_next_reset(json_object *object, const ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};

    if (ratemap_policy_describe(policy, &info) == RATEMAP_OK && info.calendar)
        json_add_text(object, "next_reset", info.next_reset);
}

json_object *json_for_decision(const ratemap_decision *decision, const char *key, size_t key_len)
{
    json_object *object = json_object_new_object();

    json_add_text(object, "policy", ratemap_policy_name(decision->policy));
    json_add_bytes(object, "key", key, key_len);
    json_add_flag(object, "allowed", decision->allowed);
    json_add_text(object, "reason", ratemap_reason_name(decision->reason));
    json_add_amount(object, "limit", decision->limit);
    json_add_amount(object, "remaining", decision->remaining);
    json_add_seconds(object, "retry_after", decision->retry_after_ns);
    json_add_seconds(object, "reset_after", decision->reset_after_ns);
    json_add_seconds(object, "delay", decision->delay_ns);
    if (decision->debt > 0)
        json_add_amount(object, "debt", decision->debt);
    return object;
}

/* JSON allows most control characters unescaped, but a terminal would interpret them. */
void json_write(FILE *file, json_object *object)
{
    const char *text = json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE);

    for (size_t left = strlen(text); left > 0;) {
        struct utf8_char next = utf8_next(text, left);
        size_t length = next.length > 0 ? next.length : 1;

        if (is_control(next.code_point))
            fprintf(file, "\\u%04x", next.code_point);
        else
            fwrite_unlocked(text, 1, length, file);
        text += length;
        left -= length;
    }
    fputc('\n', file);
}

void json_print(json_object *object)
{
    json_write(stdout, object);
    json_object_put(object);
}
