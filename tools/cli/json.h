/* Building the JSON that commands print and `serve` sends. */
#pragma once

#include <json-c/json_object.h>
#include <ratemap.h>
#include <stdio.h>

/* JSON is Unicode, so a byte that is not UTF-8 becomes U+FFFD. */
void json_add_bytes(json_object *object, const char *name, const char *bytes, size_t length);

/* NULL becomes null. */
void json_add_text(json_object *object, const char *name, const char *text);
void json_add_flag(json_object *object, const char *name, bool flag);
void json_add_count(json_object *object, const char *name, uint64_t count);
void json_add_amount(json_object *object, const char *name, double amount);

/* RATEMAP_NEVER becomes null. */
void json_add_seconds(json_object *object, const char *name, int64_t ns);

json_object *json_for_decision(const ratemap_decision *decision, const char *key, size_t key_len);

/* One line. */
void json_write(FILE *file, json_object *object);

/* Prints one line, and frees the object. */
void json_print(json_object *object);
