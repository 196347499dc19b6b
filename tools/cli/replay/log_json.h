/* Parses a JSON log line with the field names of nginx, Caddy, Traefik, Envoy or Cloudflare. */
#pragma once

#include "replay/log_entry.h"

#define CLOUDFLARE_END "EdgeEndTimestamp"

/* The result for a record of Docker or journald. `line` is then the line that it holds. */
extern const char log_json_wraps_line[];

/* Unescapes the line in place. Returns NULL on success, or an error message. */
const char *log_json_parse(ratemap_text *line, struct time_cache *times, struct log_entry *entry);
