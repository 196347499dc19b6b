/* A set of addresses, as `trusted_proxies` and `exempt` list them. */
#pragma once

#include <stdio.h>

#include "base/address.h"
#include "config/ini.h"

struct network {
    struct address first;
    uint8_t bits;
};

/* In order, and none within another. */
struct networks {
    struct network *list;
    size_t count;
};

/* "10.0.0.0/8, ::1, unix", or "none". The caller frees `list`, also after a failure. */
bool entry_networks(const struct source *source, const struct entry *entry,
                    struct networks *networks);

bool networks_contain(const struct networks *networks, const struct address *address);

/* As entry_networks reads them. */
void networks_print(FILE *out, const void *networks);
