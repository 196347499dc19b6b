/* A child that is forked during a save leaves the snapshot alone. With a stdio stream, the child's
 * exit() would write the parent's buffered bytes a second time. */
#include <pthread.h>
#include <ratemap.h>
#include <stdatomic.h>
#include <unistd.h>

#include "support/standalone.h"
#include "support/temp_dir.h"

#define KEYS  20000
#define SAVES 20

static const char *path;
static atomic_bool is_done;

/* A save refuses to replace a damaged snapshot, so each one checks the one before. */
static void *save_repeatedly(void *map)
{
    ratemap_error error;

    for (int i = 0; i < SAVES; i++) {
        if (ratemap_save(map, path, &error) != RATEMAP_OK)
            errx(EXIT_FAILURE, "%s", error.message);
    }
    is_done = true;
    return NULL;
}

int main(void)
{
    ratemap *map = must_open("[policy p]\nlimit = 1/d\nkeys = 100000");
    ratemap_policy *policy = ratemap_find(map, "p");
    pthread_t saver;

    REQUIRE(policy);
    scratch_under("/dev/shm");
    path = scratch_path("snapshot");
    for (int key = 0; key < KEYS; key++)
        REQUIRE(ratemap_check(policy, &key, sizeof key, 1, NULL) == RATEMAP_OK);

    REQUIRE(pthread_create(&saver, NULL, save_repeatedly, map) == 0);
    while (!is_done) {
        pid_t child = fork();
        if (child == 0) {
            alarm(20);
            exit(EXIT_SUCCESS);
        }
        must_finish(child);
    }
    pthread_join(saver, NULL);
    REQUIRE(ratemap_save(map, path, NULL) == RATEMAP_OK);
    REQUIRE(unlink(path) == 0 && rmdir(scratch_path("")) == 0);
    ratemap_close(map);
    return EXIT_SUCCESS;
}
