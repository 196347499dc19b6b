/* Parsing the [redis] section. Its errors quote no value, because any might contain a password. */
#pragma once

#include "config/redis_settings.h"

bool read_redis_section(struct ini *ini, const struct section *section,
                        struct redis_settings *settings);
