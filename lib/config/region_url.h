/* "ratemap://NAME?keys=1M", which stands for a policy file that has only [ratemap]. */
#pragma once

#include "config/ratemap_section.h"

bool is_region_url(const char *text);

/* `region` holds the defaults. */
bool read_region_url(const char *url, bool reads_accounts, struct region_settings *region,
                     struct messages *warnings, ratemap_error *error);
