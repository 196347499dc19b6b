/* The response headers, with their values in one buffer. */
#pragma once

#include <ratemap.h>

/* `decision` is an admission or a denial. */
void headers_write(const ratemap_decision *decision, ratemap_header_lines *out);
