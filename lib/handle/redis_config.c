#include "handle/redis_config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "handle/rcu.h"

/* Symbolic links are not resolved, because a deployment may replace the file by changing one. */
static void make_absolute(const char *file, char path[PATH_MAX])
{
    size_t used = file[0] != '/' && getcwd(path, PATH_MAX) ? strlen(path) : 0;

    snprintf(path + used, PATH_MAX - used, "%s%s", used ? "/" : "", file);
}

bool redis_config_set(struct redis_config *stored, const struct config *config, const char *file,
                      ratemap_error *error)
{
    struct redis_config next = {0};
    char path[PATH_MAX];

    if (file) {
        make_absolute(file, path);
        next.file = calloc(1, strlen(path) + 1);
    }
    if (config->has_redis)
        next.settings = malloc(sizeof *next.settings);
    if ((file && !next.file) || (config->has_redis && !next.settings)) {
        redis_config_free(&next);
        return fail_out_of_memory(error);
    }
    if (file)
        memcpy(next.file, path, strlen(path) + 1);
    if (config->has_redis)
        memcpy(next.settings, &config->redis, sizeof *next.settings);

    rcu_writer_lock();
    struct redis_config previous = *stored;
    *stored = next;
    rcu_writer_unlock();
    redis_config_free(&previous);
    return true;
}

/* Only a regular file is read again. A pipe has been consumed, and reopening it could block. */
static bool reread_file(const char *path, uint64_t checksum, struct redis_settings *settings)
{
    struct config config;
    struct stat status;
    ratemap_error ignored;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        !config_read_file(&config, path, REGION_OPTIONAL, &ignored))
        return false;

    bool matches = config.has_redis && redis_settings_checksum(&config.redis) == checksum;
    if (matches)
        memcpy(settings, &config.redis, sizeof *settings);
    config_free(&config);
    return matches;
}

bool redis_config_read(const struct redis_config *stored, uint64_t checksum,
                       struct redis_settings *settings)
{
    char path[PATH_MAX];

    rcu_writer_lock();
    bool has_settings = stored->settings;
    snprintf(path, sizeof path, "%s", stored->file ? stored->file : "");
    if (has_settings)
        memcpy(settings, stored->settings, sizeof *settings);
    rcu_writer_unlock();
    return reread_file(path, checksum, settings) || has_settings;
}

void redis_config_free(struct redis_config *stored)
{
    free(stored->file);
    free(stored->settings);
}
