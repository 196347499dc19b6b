/* A fair share's `reserve`: what one key alone leaves free. */
#pragma once

#include "algorithm/algorithm.h"
#include "config/ini.h"

/* `algorithm` takes a reserve, and `limit` is complete. */
uint64_t reserve_max_milli(const struct algorithm *algorithm, const struct limit *limit);
bool read_reserve(const struct source *source, const struct entry *entry,
                  const struct algorithm *algorithm, const struct limit *limit,
                  uint64_t *reserve_milli);
