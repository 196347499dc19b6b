/* A threaded process that holds two copies of the library can fork, and its children can check.
 * One copy is linked in; the other is the shared library named on the command line.
 */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <ratemap.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <urcu/urcu-bp.h>

#define POLICY "[policy p]\nlimit = 100/d"
#define FORKS  200

static atomic_bool done;

static void *peek_once(void *policy)
{
    ratemap_peek(policy, "key", 3, 1, NULL);
    return NULL;
}

/* A thread's first check and its exit take liburcu's lock, which a fork must not copy as held. This
 * thread also stands for one that is in the middle of a check at every fork. */
static void *churn_threads(void *policy)
{
    urcu_bp_read_lock();
    for (pthread_t thread; !atomic_load(&done);) {
        if (pthread_create(&thread, NULL, peek_once, policy) == 0)
            pthread_join(thread, NULL);
    }
    urcu_bp_read_unlock();
    return NULL;
}

/* A grace period would never end if the parent's readers still counted. */
static int check_in_child(ratemap_policy *policy)
{
    alarm(20);
    urcu_bp_synchronize_rcu();
    return ratemap_check(policy, "key", 3, 1, NULL);
}

static ratemap *open_in_other_copy(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, "ratemap_open_text") : NULL;
    ratemap *(*open_text)(const char *, ratemap_error *);

    if (!symbol)
        errx(EXIT_FAILURE, "%s", dlerror());
    memcpy(&open_text, &symbol, sizeof symbol);
    if (open_text == ratemap_open_text)
        errx(EXIT_FAILURE, "there is only one copy");

    ratemap *map = open_text(POLICY, NULL);
    dlclose(library);
    return map;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(EXIT_FAILURE, "usage: two-copies LIBRARY");

    ratemap *map = ratemap_open_text(POLICY, NULL), *other = open_in_other_copy(argv[1]);
    ratemap_policy *policy = ratemap_find(map, "p");
    pthread_t churner;
    int admitted = 0;

    if (!policy || !other || pthread_create(&churner, NULL, churn_threads, policy) != 0)
        errx(EXIT_FAILURE, "cannot start");
    for (int i = 0; i < FORKS; i++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(check_in_child(policy));
        if (child < 0 || waitpid(child, &status, 0) != child)
            err(EXIT_FAILURE, "fork");
        if (!WIFEXITED(status))
            errx(EXIT_FAILURE, "a child hung or crashed");
        admitted += status == 0;
    }
    atomic_store(&done, true);
    pthread_join(churner, NULL);
    ratemap_close(other);
    ratemap_close(map);

    if (admitted != 100)
        errx(EXIT_FAILURE, "%d children were admitted, not 100", admitted);
    return EXIT_SUCCESS;
}
