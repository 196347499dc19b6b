/* liburcu's fork hooks take its locks, so they must run exactly once per fork, even if the process
 * has loaded several copies of this library. The copies share only liburcu. So the copy that runs
 * the hooks stays in a read-side section during the fork, and the others see that and skip them.
 */
#include "handle/rcu.h"

#include <pthread.h>

static _Thread_local bool runs_hooks;
static int registration_error;
static pthread_mutex_t writers = PTHREAD_MUTEX_INITIALIZER;
static uint64_t serial = 1; /* written only while a child has one thread */

uint64_t process_serial(void)
{
    return serial;
}

void rcu_writer_lock(void)
{
    pthread_mutex_lock(&writers);
}

void rcu_writer_unlock(void)
{
    pthread_mutex_unlock(&writers);
}

static void before_fork(void)
{
    runs_hooks = !urcu_bp_read_ongoing();
    if (runs_hooks) {
        urcu_bp_before_fork();
        urcu_bp_read_lock();
    }
    rcu_writer_lock();
}

static void after_fork_in_parent(void)
{
    if (runs_hooks) {
        urcu_bp_read_unlock();
        urcu_bp_after_fork_parent();
    }
    rcu_writer_unlock();
}

static void after_fork_in_child(void)
{
    serial++;
    if (runs_hooks) {
        urcu_bp_read_unlock();
        urcu_bp_after_fork_child();
    }
    rcu_writer_unlock();
}

static void register_hooks(void)
{
    registration_error = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

bool rcu_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_hooks);
    return registration_error == 0;
}
