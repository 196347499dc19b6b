/* Helpers that build the JSON printed by commands and sent by `serve`. */
#pragma once

#include <json-c/json_object.h>
#include <ratemap.h>
#include <stdio.h>

/* JSON must be valid Unicode, so each byte that is not UTF-8 becomes U+FFFD. */
json_object *json_for_bytes(const char *bytes, size_t length);
void json_add_bytes(json_object *object, const char *name, const char *bytes, size_t length);

/* NULL becomes null. */
void json_add_text(json_object *object, const char *name, const char *text);
void json_add_flag(json_object *object, const char *name, bool flag);
void json_add_count(json_object *object, const char *name, uint64_t count);

/* Infinity becomes null. */
void json_add_amount(json_object *object, const char *name, double amount);

/* RATEMAP_NEVER becomes null. */
void json_add_seconds(json_object *object, const char *name, int64_t ns);

/* Each creates an empty object or array inside the parent, and returns it. */
json_object *json_add_object(json_object *parent, const char *name);
json_object *json_append_object(json_object *array);
json_object *json_add_array(json_object *parent, const char *name);

/* Appends an object that will not be read again, and frees it. Only its text is kept, which takes a
 * fifth of the memory in a long list. */
void json_append_finished(json_object *array, json_object *object);

json_object *json_for_decision(const ratemap_decision *decision, const char *key, size_t key_len);

/* Adds `next_reset` as a date, if the policy's windows follow the calendar. */
void json_add_next_reset(json_object *object, const ratemap_policy *policy);

/* Writes the object as one line, with control characters escaped. */
void json_write(FILE *file, json_object *object);

/* Writes the object to stdout as one line, and frees it. */
void json_print(json_object *object);
