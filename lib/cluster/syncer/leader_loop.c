#include "cluster/syncer/leader_loop.h"

#include <stdlib.h>
#include <sys/random.h>

#include "cluster/syncer/record_sync.h"

#define POLL_SLICE_NS       (200 * NS_PER_US)
#define POLL_SLICE_DOWN_NS  (10 * NS_PER_MS)
#define SETTINGS_REREAD_NS  (2 * NS_PER_SECOND)
#define SHUTDOWN_TIMEOUT_NS NS_PER_SECOND
#define HOST_ID_BITS        48

struct leader_loop {
    struct syncer_context *syncer;
    struct leader_state *leader_state;
    struct pair leadership;
    struct dispatcher dispatcher;
    struct record_sync record_sync;
    struct redis_settings settings;
    bool settings_differ; /* from those that the region was configured with */
    uint64_t reread_ns;
    uint64_t standby_wakeups;
    uint64_t connected_ns;
    uint64_t swept_ns;
    uint64_t next_scan_ns;
    uint64_t stop_deadline_ns; /* 0 until the syncer is told to stop */
    bool is_handing_over;      /* new requests stay in the mailbox for a standby */
    uint64_t serials[MAILBOX_CELLS];
};

static uint64_t now_of(const struct leader_loop *loop)
{
    return clock_now(&loop->syncer->map->region.clock);
}

static bool read_settings(const ratemap *map, const struct catalog *catalog,
                          struct redis_settings *settings, ratemap_error *error)
{
    if (!redis_config_read(&map->redis_config, catalog->redis_checksum, settings))
        return fail(error, RATEMAP_ERR_CONFIG,
                    "the region has cluster policies, but this process's policy file has no "
                    "[redis] section; add one");
    settings->timeout_ns = catalog->timeout_ns; /* the timeout that checks use */
    return redis_is_supported(settings, error);
}

bool leader_loop_can_run(struct syncer_context *syncer)
{
    struct redis_settings settings;
    ratemap_error error = {0};
    bool is_possible = map_refresh(syncer->map, &error);

    if (is_possible) {
        struct region_view *region_view = map_pin(syncer->map);
        const struct catalog *catalog = region_view->revision.catalog;
        is_possible =
            catalog_has_cluster(catalog) && read_settings(syncer->map, catalog, &settings, &error);
        map_unpin(syncer->map, region_view);
    }
    if (!is_possible && error.code != 0 && error.code != RATEMAP_ERR_DESTROYED)
        syncer_log_error(syncer, &error);
    return is_possible;
}

static void log_message(void *loop, const char *message)
{
    syncer_log(((struct leader_loop *)loop)->syncer, "%s", message);
}

static void disconnect(struct leader_loop *loop)
{
    struct redis_client *client = loop->dispatcher.client;

    loop->dispatcher.client = NULL;
    redis_client_free(client);
}

static bool reconnect(struct leader_loop *loop, const struct redis_settings *settings,
                      ratemap_error *error)
{
    struct redis_client_options options = {redis_script,
                                           loop->dispatcher.prefix.text,
                                           &loop->leader_state->errors,
                                           &loop->leader_state->reconnects,
                                           log_message,
                                           loop};

    disconnect(loop);
    record_sync_restart(&loop->record_sync);
    loop->settings = *settings;
    loop->dispatcher.prefix = key_prefix_of(settings);
    loop->connected_ns = now_of(loop);
    loop->dispatcher.client = redis_client_new(settings, options, error);
    return loop->dispatcher.client;
}

/* Also rereads the settings while Redis is down, because the password may have been corrected. */
static bool refresh_settings(struct leader_loop *loop, bool has_changed, ratemap_error *error)
{
    const struct catalog *catalog = loop->dispatcher.registry.region_view->revision.catalog;
    uint64_t now = now_of(loop);
    struct redis_settings settings;

    if (!has_changed &&
        (now < loop->reread_ns ||
         (!loop->settings_differ && redis_client_health(loop->dispatcher.client) != REDIS_DOWN)))
        return true;
    loop->reread_ns = now + SETTINGS_REREAD_NS;
    if (!read_settings(loop->syncer->map, catalog, &settings, error))
        return false;

    bool did_differ = loop->settings_differ;
    loop->settings_differ = redis_settings_checksum(&settings) != catalog->redis_checksum;
    if (loop->settings_differ && !did_differ)
        syncer_log(loop->syncer,
                   "the region has different [redis] settings; using those of this process");
    return (loop->dispatcher.client &&
            redis_settings_same_connection(&settings, &loop->settings)) ||
           reconnect(loop, &settings, error);
}

/* False if there is nothing left to sync. */
static bool refresh_policies(struct leader_loop *loop)
{
    struct lease_registry *registry = &loop->dispatcher.registry;
    uint64_t standby_wakeups = shared_load(&loop->leader_state->standby_wakeups);
    uint64_t generation =
        registry->region_view ? registry->region_view->revision.generation : GENERATION_DESTROYED;
    ratemap_error error = {0};
    bool ok = map_refresh(registry->map, &error) &&
              (registry_refresh(registry) || fail_out_of_memory(&error)) && registry->count > 0;
    bool has_changed = ok && (standby_wakeups != loop->standby_wakeups ||
                              generation != registry->region_view->revision.generation);

    loop->standby_wakeups = standby_wakeups;
    if (has_changed)
        loop->swept_ns = 0; /* check for a drain request at once */
    ok = ok && refresh_settings(loop, has_changed, &error);

    if (!ok && error.code != 0)
        syncer_log_error(loop->syncer, &error);
    return ok;
}

/* A server that hangs on the first connection must not cost every request a timeout. */
static enum link link_of(const struct leader_loop *loop, uint64_t now)
{
    switch (redis_client_health(loop->dispatcher.client)) {
    case REDIS_UP:
        return LINK_UP;
    case REDIS_PARTLY_UP:
        return LINK_UNSURE;
    case REDIS_STARTING:
        return now - loop->connected_ns < loop->settings.timeout_ns ? LINK_UNSURE : LINK_DOWN;
    default:
        return LINK_DOWN;
    }
}

/* False if the leadership has been lost. While calls are in flight, the heartbeat is frequent
 * enough to show a check that times out that the leader is not the cause. */
static bool heartbeat(struct leader_loop *loop, uint64_t now)
{
    enum link link = link_of(loop, now);
    uint64_t last = loop->leadership.state;
    uint64_t interval_ns = redis_client_is_busy(loop->dispatcher.client)
                               ? min_u64(HEARTBEAT_INTERVAL_NS, loop->settings.timeout_ns / 8)
                               : HEARTBEAT_INTERVAL_NS;

    if (link == (last & LINK_MASK) && now < last + interval_ns &&
        !leader_is_suspected(loop->leader_state, last))
        return leader_holds_term(loop->leader_state, loop->leadership.tag);
    return leader_heartbeat(loop->leader_state, &loop->leadership, link, now);
}

static bool is_shutdown_complete(struct leader_loop *loop, uint64_t due_ns, uint64_t now)
{
    if (loop->stop_deadline_ns == 0 && shared_load(&loop->syncer->is_stopping)) {
        loop->stop_deadline_ns = now + SHUTDOWN_TIMEOUT_NS;
        registry_update_draining(&loop->dispatcher.registry, true, now);
        return false;
    }
    if (loop->stop_deadline_ns == 0)
        return false;

    /* Under steady traffic, the client would otherwise be busy until the deadline. */
    loop->is_handing_over |= due_ns > now && standby_is_alive(loop->leader_state, now);
    return now >= loop->stop_deadline_ns || link_of(loop, now) == LINK_DOWN ||
           (due_ns > now && !redis_client_is_busy(loop->dispatcher.client));
}

/* The thread cannot wait on sockets and on a futex at once. While a reply is due, it polls the
 * sockets in short slices so that new requests join the pipeline. Otherwise it sleeps. */
static void wait_for_work(struct leader_loop *loop, uint64_t wakeups, uint64_t due_ns)
{
    struct redis_client *client = loop->dispatcher.client;
    uint64_t now = now_of(loop);
    uint64_t pause_ns =
        subtract_or_zero(min_u64(due_ns, loop->leadership.state + HEARTBEAT_INTERVAL_NS), now);

    if (loop->stop_deadline_ns != 0 || wakeups != shared_load(&loop->leader_state->wakeups))
        pause_ns = redis_client_is_busy(client) && loop->stop_deadline_ns != 0 ? POLL_SLICE_NS : 0;
    if (redis_client_is_busy(client)) {
        redis_client_work(client,
                          min_u64(pause_ns, link_of(loop, now) == LINK_DOWN ? POLL_SLICE_DOWN_NS
                                                                            : POLL_SLICE_NS));
        return;
    }

    pause_ns = min_u64(pause_ns, subtract_or_zero(redis_client_due_ns(client), clock_steady(0)));
    if (pause_ns > 0)
        leader_sleep(loop->leader_state, wakeups, pause_ns);
    if (wakeups == shared_load(&loop->leader_state->wakeups) ||
        redis_client_due_ns(client) <= clock_steady(0))
        redis_client_work(client, 0);
}

/* Scans the whole mailbox at first and then regularly, because a process that dies can lose a
 * request's `posted` bit, and so can a replaced syncer of release 1.0. */
static size_t list_requests(struct leader_loop *loop)
{
    uint64_t now = now_of(loop);
    bool scan_all = now >= loop->next_scan_ns;

    if (scan_all)
        loop->next_scan_ns = now + HEARTBEAT_INTERVAL_NS;
    return mailbox_list(&loop->syncer->map->mailbox, loop->leadership.tag, scan_all, loop->serials);
}

/* Lists requests before refreshing the policies, so that no request names an unknown policy. */
static bool run_once(struct leader_loop *loop)
{
    uint64_t wakeups = shared_load(&loop->leader_state->wakeups), due_ns = UINT64_MAX;
    size_t count = loop->is_handing_over ? 0 : list_requests(loop);

    if (!refresh_policies(loop) || !heartbeat(loop, now_of(loop)))
        return false;
    if (redis_client_health(loop->dispatcher.client) != REDIS_STARTING)
        syncer_reach_stage(loop->syncer, SYNCER_READY);
    dispatcher_handle_requests(&loop->dispatcher, loop->serials, count);

    uint64_t now = now_of(loop);
    if (now >= loop->swept_ns + HEARTBEAT_INTERVAL_NS && loop->stop_deadline_ns == 0) {
        loop->swept_ns = now;
        registry_sweep(&loop->dispatcher.registry);
        registry_update_draining(&loop->dispatcher.registry, false, now);
    }
    if (link_of(loop, now) != LINK_DOWN)
        due_ns = dispatcher_run_timers(&loop->dispatcher, now);
    if (is_shutdown_complete(loop, due_ns, now))
        return false;
    if (link_of(loop, now) != LINK_DOWN && loop->stop_deadline_ns == 0)
        due_ns = min_u64(due_ns, record_sync_run(&loop->record_sync, now));
    wait_for_work(loop, wakeups, due_ns);
    return true;
}

/* Each term uses a new random host id, so it need not know its predecessor's report numbers. */
void leader_loop_run(struct syncer_context *syncer, struct pair leadership)
{
    struct leader_state *leader_state = &syncer->map->region.header->leader_state;
    struct leader_loop *loop = calloc(1, sizeof *loop);
    uint64_t host;

    if (loop && getentropy(&host, sizeof host) == 0) {
        loop->syncer = syncer;
        loop->leader_state = leader_state;
        loop->leadership = leadership;
        loop->record_sync.syncer = syncer;
        loop->record_sync.dispatcher = &loop->dispatcher;
        dispatcher_open(&loop->dispatcher, syncer->map, leadership.tag,
                        (int64_t)low_bits(host, HOST_ID_BITS) + 1);
        syncer_log(syncer, "syncing region %s", format_path(syncer->map->region.name).text);
        while (run_once(loop))
            syncer->last_error.message[0] = '\0';

        bool was_replaced = !leader_holds_term(leader_state, leadership.tag);
        leader_resign(leader_state, loop->leadership, shared_load(&syncer->is_stopping));
        disconnect(loop);
        record_sync_close(&loop->record_sync);
        dispatcher_close(&loop->dispatcher);
        syncer_log(syncer, was_replaced ? "another syncer has taken over" : "no longer syncing");
    }
    free(loop);
}
