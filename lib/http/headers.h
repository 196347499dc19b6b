/* The response headers, with their values in one buffer. */
#pragma once

#include <ratemap.h>

/* `decision` is an admission or a denial. Returns the number of lines. */
size_t headers_write(const ratemap_decision *decision,
                     ratemap_header_line lines[RATEMAP_HEADERS_MAX],
                     char values[RATEMAP_HEADER_VALUES_SIZE]);
