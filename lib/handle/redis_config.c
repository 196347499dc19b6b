#include "handle/redis_config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "handle/rcu.h"

/* Links are not resolved, as a new file may be put in place by changing one. */
static void make_absolute(const char *file, char path[PATH_MAX])
{
    size_t used = file[0] != '/' && getcwd(path, PATH_MAX) ? strlen(path) : 0;

    snprintf(path + used, PATH_MAX - used, "%s%s", used ? "/" : "", file);
}

bool redis_config_note(struct redis_config *origin, const struct config *config, const char *file,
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
    struct redis_config last = *origin;
    *origin = next;
    rcu_writer_unlock();
    redis_config_free(&last);
    return true;
}

/* A pipe has been read to its end, and opening it again could block. */
static bool read_again(const char *path, uint64_t checksum, struct redis_settings *settings)
{
    struct config config;
    struct stat status;
    ratemap_error unwanted;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        !config_read_file(&config, path, REGION_OPTIONAL, &unwanted))
        return false;

    bool is_live = config.has_redis && redis_settings_checksum(&config.redis) == checksum;
    if (is_live)
        memcpy(settings, &config.redis, sizeof *settings);
    config_free(&config);
    return is_live;
}

bool redis_config_read(const struct redis_config *origin, uint64_t checksum,
                       struct redis_settings *settings)
{
    char path[PATH_MAX];

    rcu_writer_lock();
    bool has_settings = origin->settings;
    snprintf(path, sizeof path, "%s", origin->file ? origin->file : "");
    if (has_settings)
        memcpy(settings, origin->settings, sizeof *settings);
    rcu_writer_unlock();
    return read_again(path, checksum, settings) || has_settings;
}

void redis_config_free(struct redis_config *origin)
{
    free(origin->file);
    free(origin->settings);
}
