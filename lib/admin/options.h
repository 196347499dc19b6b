/* Reads the policy file or policy text that a public options struct names. */
#pragma once

#include "base/error.h"
#include "config/config.h"

static inline bool options_read_config(struct config *config, const char *file, const char *text,
                                       enum region_use use, ratemap_error *error)
{
    if (!file == !text) {
        fail(error, RATEMAP_ERR_ARGUMENT, "set exactly one of policy_file and policy_text");
        return false;
    }
    return file ? config_read_file(config, file, use, error)
                : config_read_text(config, text, use, error);
}
