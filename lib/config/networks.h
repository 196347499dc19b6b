/* Parses and prints the networks of `trusted_proxies`, `from` and `exempt`. */
#pragma once

#include "config/ini.h"
#include "config/network_set.h"
#include "config/string_builder.h"

/* Parses "192.0.2.7", "10.0.0.0/8" or "unix". */
bool network_read(struct span text, struct network *network);
struct formatted format_network(const struct network *network);

/* Parses "10.0.0.0/8, ::1, unix, file:PATH" or "none". Call networks_free afterwards, even on
 * failure. */
bool entry_networks(const struct source *source, const struct entry *entry,
                    struct networks *networks);

/* Prints a `struct networks` in its normal form, which is part of the region format. */
void networks_print(struct string_builder *out, const void *networks);
