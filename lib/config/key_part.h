/* One part of a route's key, such as "ip/24" or "lower(form:log)". */
#pragma once

#include "config/ini.h"

/* The kinds from PART_HEADER on have a name. */
enum part_kind {
    PART_IP,
    PART_PATH,
    PART_ALL,
    PART_HOST,
    PART_BEARER,
    PART_HEADER,
    PART_COOKIE,
    PART_QUERY,
    PART_PARAM,
    PART_FORM,
    PART_JSON,
    PART_ENTRY, /* of a descriptor */
    PART_KINDS
};

struct key_part {
    enum part_kind kind;
    bool is_lowered;
    uint8_t ipv4_prefix, ipv6_prefix; /* 0 for the default */
    uint16_t segment;                 /* the index of a param in the path, or of an entry */
    char name[RATEMAP_NAME_MAX + 1];  /* lower case for a header */
};

/* Trims the text, and removes any "lower(...)" around it. Returns whether there was one. */
bool key_part_take_lower(struct span *text);

/* It leaves `segment` for the route to set. */
bool key_part_read(struct span text, struct key_part *part);

/* The normal form, which is part of the region format. */
struct formatted format_key_part(const struct key_part *part);

/* Cookie, and Authorization with any prefix. */
bool header_is_credential(struct span name);
bool key_part_is_credential(const struct key_part *part);
