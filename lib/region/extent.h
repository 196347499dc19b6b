/* A byte range of a region's file. */
#pragma once

#include <stdint.h>

struct extent {
    uint64_t offset;
    uint64_t bytes;
};
