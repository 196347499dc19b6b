/* A change of policies in plain words. */
#pragma once

#include "region/catalog.h"

struct reporter {
    void (*report)(const ratemap_change *change, void *context);
    void *context;
};

/* `before` is NULL for a new region. */
void changes_report(struct reporter reporter, const struct catalog *before,
                    const struct catalog *after);
