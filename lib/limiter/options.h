/* What the public structs of options share. */
#pragma once

#include "base/error.h"
#include "policy/config.h"

/* `options` starts with its size. A caller built with a newer header is served while it leaves the
 * newer fields zero. */
static inline bool options_fit(const void *options, size_t size_min, size_t size_known,
                               ratemap_error *error)
{
    size_t size = options ? *(const size_t *)options : 0;

    if (size < size_min)
        return fail(error, RATEMAP_ERR_ARGUMENT, "set options.size to the size of the options");
    for (size_t at = size_known; at < size; at++) {
        if (((const char *)options)[at] != 0)
            return fail(error, RATEMAP_ERR_ARGUMENT, "an option is newer than this library");
    }
    return true;
}

static inline bool options_read_config(struct config *config, const char *file, const char *text,
                                       enum region_use use, ratemap_error *error)
{
    if (!file == !text) {
        fail(error, RATEMAP_ERR_ARGUMENT, "give either a policy file or policy text");
        return false;
    }
    return file ? config_read_file(config, file, use, error)
                : config_read_text(config, text, use, error);
}
