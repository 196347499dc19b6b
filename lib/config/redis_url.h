/* Parsing Redis URLs, and validating the addresses that servers send. */
#pragma once

#include "config/redis_settings.h"

/* Stores what the URL specifies. Returns NULL, or an error text that quotes none of the URL. */
const char *redis_url_read(struct span url, struct redis_settings *settings);

/* Whether it is a host name, or an IP address without brackets. */
bool redis_is_host(struct span host);

/* Returns false if the host or the port is invalid. */
bool redis_address_set(struct redis_address *address, struct span host, uint64_t port);
