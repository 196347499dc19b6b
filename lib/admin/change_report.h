/* Describes what a reconfiguration changed, for the report of an apply or an open. */
#pragma once

#include "admin/reconfigure.h"

/* `change` has no earlier catalog for a new region, and neither catalog if only `reconfigure` may
 * have changed. */
void changes_report(const ratemap_apply_options *options, const struct reconfiguration *change);

/* Reports a change to [ratemap], [http] or [redis], unless `summary` is empty. */
void settings_report(const ratemap_apply_options *options, const char *summary);

struct change_log {
    struct messages *lines;
    const char *source_name;
};

/* A `report` callback that adds a line to the `struct change_log` in its context. */
void change_log_add(const ratemap_change *change, void *context);
