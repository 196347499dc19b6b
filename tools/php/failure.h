/* Errors, and the exceptions that they become. */
#pragma once

#include "module.h"

void failure_register_classes(void);

/* Fills `error`, and returns `code`. */
int failure_set(ratemap_error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Whether the key or the cost is at fault, and not the limiter. */
static inline bool failure_is_of_input(int code)
{
    return code == RATEMAP_ERR_KEY || code == RATEMAP_ERR_COST;
}

void failure_throw(const ratemap_error *error);
