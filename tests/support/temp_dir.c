#include "support/temp_dir.h"

#include <ftw.h>
#include <stdio.h>

#include "base/compiler.h"
#include "support/require.h"

static char directory[64];
static char paths[64][128];
static size_t path_count;

void scratch_under(const char *parent)
{
    snprintf(directory, sizeof directory, "%s/ratemap-test-XXXXXX", parent);
    REQUIRE(mkdtemp(directory));
}

const char *scratch_path(const char *name)
{
    if (!directory[0])
        scratch_under("/tmp");
    for (size_t i = 0; i < path_count; i++) {
        if (strcmp(paths[i] + strlen(directory) + 1, name) == 0)
            return paths[i];
    }
    REQUIRE(path_count < COUNT_OF(paths));
    snprintf(paths[path_count], sizeof *paths, "%s/%s", directory, name);
    return paths[path_count++];
}

const char *scratch_numbered(size_t number)
{
    char name[24];

    snprintf(name, sizeof name, "%zu", number);
    return scratch_path(name);
}

const char *write_file(const char *name, const void *bytes, size_t length)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "we");

    REQUIRE(file);
    REQUIRE(fwrite(bytes, 1, length, file) == length);
    REQUIRE(fclose(file) == 0);
    return path;
}

const char *write_text(const char *name, const char *text)
{
    return write_file(name, text, strlen(text));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void remove_tree(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void scratch_remove(void)
{
    if (directory[0])
        remove_tree(directory);
}
