/* A program loads the library with dlopen, and then unloads it or exits while threads that have
 * used it still run. The command line names the library. */
#include <dlfcn.h>
#include <pthread.h>
#include <ratemap.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "support/require.h"

#define THREADS 3

static struct module {
    void *handle;
    __typeof__(ratemap_open_text) *open_text;
    __typeof__(ratemap_find) *find;
    __typeof__(ratemap_check) *check;
    __typeof__(ratemap_close) *close;
    ratemap *map;
} module;

static pthread_barrier_t barrier;
static atomic_int admitted;

static void look_up(void *function, const char *name)
{
    void *symbol = dlsym(module.handle, name);

    REQUIRE(symbol);
    memcpy(function, &symbol, sizeof symbol);
}

static void load(const char *path)
{
    module.handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module.handle)
        errx(EXIT_FAILURE, "%s", dlerror());
    look_up(&module.open_text, "ratemap_open_text");
    look_up(&module.find, "ratemap_find");
    look_up(&module.check, "ratemap_check");
    look_up(&module.close, "ratemap_close");
    module.map = module.open_text("[policy p]\nlimit = 2/d\nkeys = 1", NULL);
    REQUIRE(module.map);
}

static void *check(void *unused)
{
    int status = module.check(module.find(module.map, "p"), "key", 3, 1, NULL);

    REQUIRE(status >= 0);
    admitted += status == RATEMAP_OK;
    return unused;
}

static pthread_t start(void *(*run)(void *))
{
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, run, NULL) == 0);
    return thread;
}

/* Checks after each of two loads, and exits after the second unload. */
static void *outlive_the_module(void *unused)
{
    for (int round = 0; round < 2; round++) {
        pthread_barrier_wait(&barrier);
        check(NULL);
        pthread_barrier_wait(&barrier);
    }
    pthread_barrier_wait(&barrier);
    return unused;
}

static void unload_under_threads(const char *path)
{
    pthread_t threads[THREADS];

    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        threads[i] = start(outlive_the_module);
    for (int round = 0; round < 2; round++) {
        load(path);
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
        module.close(module.map);
        REQUIRE(dlclose(module.handle) == 0);
    }
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    REQUIRE(admitted == 4);

    pid_t child = fork(); /* runs any fork handlers that the module has left */
    if (child == 0)
        _exit(EXIT_SUCCESS);
    must_finish(child);
}

static void *check_for_ever(void *unused)
{
    for (;;)
        check(NULL);
    return unused;
}

static void *start_checkers_for_ever(void *unused)
{
    for (;;)
        pthread_join(start(check), NULL);
    return unused;
}

/* The destructors of the library and of liburcu then race with threads' first and later calls. */
static void exit_under_new_threads(const char *path)
{
    load(path);
    pthread_detach(start(start_checkers_for_ever));
    while (admitted < 2)
        sched_yield();
}

static void exit_under_new_and_old_threads(const char *path)
{
    load(path);
    pthread_detach(start(start_checkers_for_ever));
    pthread_detach(start(check_for_ever));
    while (admitted < 2)
        sched_yield();
}

static void in_child(void (*run_case)(const char *path), const char *path)
{
    pid_t child = fork();

    if (child == 0) {
        alarm(60);
        run_case(path);
        exit(EXIT_SUCCESS);
    }
    must_finish(child);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    in_child(unload_under_threads, argv[1]);
    for (int i = 0; i < 200; i++)
        in_child(i % 2 ? exit_under_new_and_old_threads : exit_under_new_threads, argv[1]);
    return EXIT_SUCCESS;
}
