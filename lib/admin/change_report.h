/* Describes the differences between two catalogs, for the report of ratemap_apply_with. */
#pragma once

#include "region/catalog.h"

/* `before` is NULL for a new region. */
void changes_report(const ratemap_apply_options *options, const struct catalog *before,
                    const struct catalog *after);
