/* Errors, and the exceptions that they become. */
#pragma once

#include "php_ratemap.h"

void failure_register_classes(void);

/* Fills `error`, and returns `code`. */
int failure_set(ratemap_error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void failure_throw(const ratemap_error *error);
