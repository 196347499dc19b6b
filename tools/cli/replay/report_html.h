/* Writes the report as one HTML file that needs no scripts and no network. */
#pragma once

#include "replay/report.h"

/* Both print an error on failure. The first refuses an existing file that is not HTML, because
 * `--html access.log` is an easy mistake that would overwrite the log. */
bool report_html_can_overwrite(const char *path);
bool report_write_html(const char *path, const struct report *report, char *const *logs,
                       size_t log_count);
