/* Sorted copies of a region's records, and one record as text and as JSON. */
#pragma once

#include "operation.h"

struct record_list {
    ratemap_record *records; /* by type, then policy, then key */
    size_t count, allocated;
    bool is_out_of_memory;
};

/* Adds the records that the query selects, and sets its `size`. Free the list even on failure. */
bool record_list_add(struct record_list *list, struct operation *operation, ratemap_query query);
void record_list_free(struct record_list *list);

/* Adds the bans and allowed networks that contain `key`, if that is an address or a network. */
bool record_list_add_networks(struct record_list *list, struct operation *operation,
                              ratemap_text key);

/* Returns the first record of the type, or NULL. */
const ratemap_record *record_list_find(const struct record_list *list, ratemap_record_type type);

/* Notes each ban of a network that still denies `key`. */
bool note_network_bans(struct operation *operation, ratemap_text key);

/* "override", "credit", "ban" or "allow". */
const char *record_type_name(ratemap_record_type type);

struct record_value {
    char text[128];
};

/* An override's limit and burst or its weight, or what is left of a credit. */
struct record_value format_record_value(const ratemap_record *record);

/* Prints text such as "override 50/s, 7d left", without the key or a newline. */
void print_record(const ratemap_record *record);

/* NULL becomes null. */
json_object *json_for_record(const ratemap_record *record);
void json_add_records(json_object *parent, const char *name, const struct record_list *list,
                      ratemap_record_type type);
