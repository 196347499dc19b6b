/* The syncer thread. It waits as a standby and runs the leader loop whenever it becomes leader. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/sized_struct.h"
#include "cluster/redis/client.h"
#include "cluster/syncer/leader_loop.h"
#include "handle/rcu.h"

#define READY_TIMEOUT_NS NS_PER_SECOND

/* Poll anyway, in case a process changed the policies and died before waking the syncers. */
#define IDLE_POLL_NS NS_PER_SECOND

struct syncer {
    struct syncer_context context;
    pthread_t thread;
};

/* Returns how long to sleep. */
static uint64_t try_to_lead(struct syncer_context *syncer)
{
    const struct region *region = &syncer->map->region;
    struct pair leadership;

    if (leader_is_alive(&region->header->leader_state, clock_now(&region->clock))) {
        standby_heartbeat(&region->header->leader_state, clock_now(&region->clock));
        map_refresh(syncer->map, &(ratemap_error){0}); /* releases old tables */
        return HEARTBEAT_INTERVAL_NS;
    }
    if (!leader_loop_can_run(syncer))
        return IDLE_POLL_NS;
    if (leader_try_acquire(&region->header->leader_state, &leadership, clock_now(&region->clock))) {
        syncer_reach_stage(syncer, SYNCER_LEADING);
        leader_loop_run(syncer, leadership);
    }
    return HEARTBEAT_INTERVAL_NS;
}

static void *run(void *argument)
{
    struct syncer_context *syncer = argument;
    const shared_word *standby_wakeups = &syncer->map->region.header->leader_state.standby_wakeups;

    while (!shared_load(&syncer->is_stopping)) {
        uint64_t seen = shared_load(standby_wakeups), pause_ns = try_to_lead(syncer);
        syncer_reach_stage(syncer, SYNCER_READY);
        if (!shared_load(&syncer->is_stopping))
            futex_wait(standby_wakeups, seen, pause_ns);
    }
    return NULL;
}

/* Blocks all signals, so that this thread never receives the program's signals or a SIGPIPE. */
static bool start_thread(struct syncer *syncer, ratemap_error *error)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&syncer->thread, NULL, run, &syncer->context);
    bool ok = errno == 0 ||
              fail_errno(error, "start a syncer for region", syncer->context.map->region.name);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (ok)
        pthread_setname_np(syncer->thread, "ratemap-sync");
    return ok;
}

static void wait_for_stage(const ratemap *map, enum syncer_stage stage)
{
    uint64_t deadline = clock_steady(READY_TIMEOUT_NS), seen;

    while ((seen = shared_load(&map->syncer_stage)) < stage && clock_steady(0) < deadline)
        futex_wait(&map->syncer_stage, seen, subtract_or_zero(deadline, clock_steady(0)));
}

static struct syncer *launch(ratemap *map, const ratemap_sync_options *options,
                             ratemap_error *error)
{
    struct syncer *syncer = calloc(1, sizeof *syncer);

    if (!syncer) {
        fail_out_of_memory(error);
        return NULL;
    }
    syncer->context.map = map;
    if (options)
        memcpy(&syncer->context.options, options, min_u64(options->size, sizeof *options));
    shared_store(&map->syncer_stage, SYNCER_STARTING);
    if (start_thread(syncer, error))
        return syncer;
    free(syncer);
    return NULL;
}

static bool start(ratemap *map, const ratemap_sync_options *options, ratemap_error *error)
{
    uint64_t flags = options ? options->flags : 0;

    if (flags & ~(uint64_t)RATEMAP_SYNC_NOWAIT)
        return fail(error, RATEMAP_ERR_ARGUMENT, "unknown sync flag; use only RATEMAP_SYNC_NOWAIT");
    if (!redis_is_supported(map->config.has_redis ? &map->config.redis : NULL, error))
        return false;

    rcu_writer_lock();
    if (!map_has_syncer(map)) {
        free(map->syncer);
        map->syncer = launch(map, options, error);
    }
    bool ok = map->syncer;
    atomic_store(&map->syncer_process, ok ? process_serial() : 0);
    rcu_writer_unlock();
    if (ok) /* a check that came before the election would fall back */
        wait_for_stage(map, flags & RATEMAP_SYNC_NOWAIT ? SYNCER_LEADING : SYNCER_READY);
    return ok;
}

int ratemap_sync_start(ratemap *map, const ratemap_sync_options *options, ratemap_error *error)
{
    ratemap_error ignored;

    error = error ? error : &ignored;
    if ((!options || sized_check_options(options, SYNC_OPTIONS_SIZE_MIN, sizeof *options, error)) &&
        map_has_region(map, error) && start(map, options, error))
        *error = (ratemap_error){0};
    return error->code;
}

void ratemap_sync_stop(ratemap *map)
{
    if (!map)
        return;

    rcu_writer_lock();
    struct syncer *syncer = map->syncer;
    bool is_running = map_has_syncer(map);
    map->syncer = NULL;
    atomic_store(&map->syncer_process, 0);
    rcu_writer_unlock();
    if (is_running) {
        shared_store(&syncer->context.is_stopping, 1);
        leader_wake_standbys(&map->region.header->leader_state);
        pthread_join(syncer->thread, NULL);
    }
    free(syncer);
}
