/* Opening a policy file by its path. */
#pragma once

#include <ratemap.h>
#include <unistd.h>

static inline ratemap *policy_file_open(const char *path, uint64_t flags, ratemap_error *error)
{
    ratemap_options options = {.size = sizeof options, .policy_file = path, .flags = flags};

    return ratemap_open_with(&options, error);
}

/* For a worker that has inherited its map. It does not need the file, and may have no right to read
 * it; but a bad one is worth knowing of before the server's next start finds it. */
static inline bool policy_file_is_bad(const char *path, ratemap_error *error)
{
    if (access(path, R_OK) != 0)
        return false;
    ratemap_close(policy_file_open(path, RATEMAP_OPEN_VALIDATE_ONLY, error));
    return error->code == RATEMAP_ERR_CONFIG;
}
