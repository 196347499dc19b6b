/* Each of these reads the entries of the section whose title has just been read. */
#pragma once

#include "config/config.h"
#include "config/ini.h"

bool read_policy_section(struct ini *ini, const struct section *section, struct policy *policy,
                         enum flag *record_keys);
bool read_ratemap_section(struct ini *ini, enum region_use use, struct config *config,
                          enum flag *record_keys);
bool read_http_section(struct ini *ini, struct config *config);

/* `config` has all its policies. Gives the route's text, which the caller frees in any case. */
bool read_route_section(struct ini *ini, const struct section *section, const struct config *config,
                        char **text);

/* 1 to RATEMAP_NAME_MAX bytes from A-Za-z0-9._- */
bool is_name(struct span text);

#define NAME_RULE "1 to 63 characters from A-Z a-z 0-9 . _ -"
