/* Redis URLs, and the parts of them that servers also send. */
#pragma once

#include "config/redis_settings.h"

/* Fills in what the URL states. Returns NULL; or what is wrong, which quotes none of the URL. */
const char *redis_url_read(struct span url, struct redis_settings *settings);

/* A host's name, or an IP address without brackets. */
bool redis_is_host(struct span host);

/* False if the host or the port cannot be one. */
bool redis_address_set(struct redis_address *address, struct span host, uint64_t port);
