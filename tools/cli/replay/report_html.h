/* The report as one HTML file, which needs no script and no network. */
#pragma once

#include "replay/report.h"

/* Both say why if they fail. The first refuses a file that holds anything but a page: `--html` is
 * easily taken for a flag, and the log for its value. */
bool page_may_replace(const char *path);
bool page_write(const char *path, const struct report *report, char *const *logs, size_t log_count);
