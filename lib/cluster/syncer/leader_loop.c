/* The loop of the syncer that holds the post.
 *
 * It cannot wait on a socket and on the region at once. While a reply is due it waits on the
 * sockets in short slices, so that new requests join the pipeline; otherwise it sleeps until it is
 * rung.
 */
#include <stdlib.h>
#include <sys/random.h>

#include "cluster/syncer/dispatch.h"
#include "cluster/syncer/syncer_context.h"

#define SLICE_NS         (200 * NS_PER_US)
#define SLICE_DOWN_NS    (10 * NS_PER_MS)
#define REREAD_NS        (2 * NS_PER_SECOND)
#define WINDING_UP_NS    NS_PER_SECOND
#define HOST_NUMBER_BITS 48

struct term {
    struct syncer *syncer;
    struct leader_state *leader_state;
    struct pair post;
    struct desk desk;
    struct redis_settings settings;
    bool is_astray; /* the region has other settings */
    uint64_t reread_ns;
    uint64_t standby_wakeups;
    uint64_t connected_ns;
    uint64_t swept_ns;
    uint64_t leaves_ns; /* 0 until it is told to stop */
    uint64_t serials[MAILBOX_CELLS];
};

static uint64_t now_of(const struct term *term)
{
    return clock_now(&term->syncer->map->region.clock);
}

static bool read_settings(const ratemap *map, const struct catalog *catalog,
                          struct redis_settings *settings, ratemap_error *error)
{
    if (!redis_config_read(&map->redis_config, catalog->redis_checksum, settings))
        return fail(error, RATEMAP_ERR_CONFIG,
                    "the region has cluster policies, but this process's policy file has no "
                    "[redis] section; add one");
    settings->timeout_ns = catalog->timeout_ns; /* which the checks go by */
    return redis_is_supported(settings, error);
}

bool term_is_possible(struct syncer *syncer)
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
        syncer_complain(syncer, &error);
    return is_possible;
}

static void note(void *term, const char *message)
{
    syncer_report(((struct term *)term)->syncer, "%s", message);
}

static void count_error(void *term)
{
    shared_increment(&((struct term *)term)->leader_state->errors);
}

static void count_reconnect(void *term)
{
    shared_increment(&((struct term *)term)->leader_state->reconnects);
}

static void disconnect(struct term *term)
{
    struct redis_client *client = term->desk.client;

    term->desk.client = NULL;
    redis_client_free(client);
}

static bool connect_anew(struct term *term, const struct redis_settings *settings,
                         ratemap_error *error)
{
    disconnect(term);
    term->settings = *settings;
    term->desk.stem = key_stem_of(settings);
    term->connected_ns = now_of(term);
    term->desk.client =
        redis_client_new(settings,
                         (struct redis_client_options){order_script, term->desk.stem.text, term,
                                                       note, count_error, count_reconnect},
                         error);
    return term->desk.client;
}

/* Also while Redis is down, as the password in the file may have been put right. */
static bool follow_settings(struct term *term, bool has_news, ratemap_error *error)
{
    const struct catalog *catalog = term->desk.books.region_view->revision.catalog;
    uint64_t now = now_of(term);
    struct redis_settings settings;

    if (!has_news && (now < term->reread_ns ||
                      (!term->is_astray && redis_client_health(term->desk.client) != REDIS_DOWN)))
        return true;
    term->reread_ns = now + REREAD_NS;
    if (!read_settings(term->syncer->map, catalog, &settings, error))
        return false;

    bool was_astray = term->is_astray;
    term->is_astray = redis_settings_checksum(&settings) != catalog->redis_checksum;
    if (term->is_astray && !was_astray)
        syncer_report(term->syncer,
                      "the region has different [redis] settings; using those of this process");
    return (term->desk.client && redis_settings_connect_alike(&settings, &term->settings)) ||
           connect_anew(term, &settings, error);
}

/* False once there is nothing to sync. */
static bool follow(struct term *term)
{
    struct books *books = &term->desk.books;
    uint64_t standby_wakeups = shared_load(&term->leader_state->standby_wakeups);
    uint64_t generation =
        books->region_view ? books->region_view->revision.generation : GENERATION_DESTROYED;
    ratemap_error error = {0};
    bool ok = map_refresh(books->map, &error) &&
              (books_follow(books) || fail_out_of_memory(&error)) && books->count > 0;
    bool has_news = ok && (standby_wakeups != term->standby_wakeups ||
                           generation != books->region_view->revision.generation);

    term->standby_wakeups = standby_wakeups;
    if (has_news)
        term->swept_ns = 0; /* it may be a recall */
    ok = ok && follow_settings(term, has_news, &error);

    if (!ok && error.code != 0)
        syncer_complain(term->syncer, &error);
    return ok;
}

/* A server that hangs from the start must not cost each request a timeout either. */
static enum link link_of(const struct term *term, uint64_t now)
{
    switch (redis_client_health(term->desk.client)) {
    case REDIS_UP:
        return LINK_UP;
    case REDIS_PARTLY_UP:
        return LINK_UNSURE;
    case REDIS_STARTING:
        return now - term->connected_ns < term->settings.timeout_ns ? LINK_UNSURE : LINK_DOWN;
    default:
        return LINK_DOWN;
    }
}

/* False if the post has been lost. */
static bool beat(struct term *term, uint64_t now)
{
    enum link link = link_of(term, now);
    uint64_t last = term->post.state;

    if (link == (last & LINK_MASK) && now < last + HEARTBEAT_INTERVAL_NS &&
        !leader_is_suspected(term->leader_state, last))
        return shared_load(&term->leader_state->post.tag) == term->post.tag;
    return leader_heartbeat(term->leader_state, &term->post, link, now);
}

static bool has_wound_up(struct term *term, uint64_t due_ns, uint64_t now)
{
    if (term->leaves_ns == 0 && shared_load(&term->syncer->is_stopping)) {
        term->leaves_ns = now + WINDING_UP_NS;
        books_heed_recalls(&term->desk.books, true, now);
        return false;
    }
    return term->leaves_ns != 0 && (now >= term->leaves_ns || link_of(term, now) == LINK_DOWN ||
                                    (due_ns > now && !redis_client_is_busy(term->desk.client)));
}

static void wait_for_work(struct term *term, uint64_t wakeups, uint64_t due_ns)
{
    struct redis_client *client = term->desk.client;
    uint64_t now = now_of(term);
    uint64_t pause_ns =
        subtract_or_zero(min_u64(due_ns, term->post.state + HEARTBEAT_INTERVAL_NS), now);

    if (term->leaves_ns != 0 || wakeups != shared_load(&term->leader_state->wakeups))
        pause_ns = redis_client_is_busy(client) && term->leaves_ns != 0 ? SLICE_NS : 0;
    if (redis_client_is_busy(client)) {
        redis_client_work(
            client, min_u64(pause_ns, link_of(term, now) == LINK_DOWN ? SLICE_DOWN_NS : SLICE_NS));
        return;
    }

    pause_ns = min_u64(pause_ns, subtract_or_zero(redis_client_due_ns(client), clock_steady(0)));
    if (pause_ns > 0)
        leader_sleep(term->leader_state, wakeups, pause_ns);
    if (wakeups == shared_load(&term->leader_state->wakeups) ||
        redis_client_due_ns(client) <= clock_steady(0))
        redis_client_work(client, 0);
}

/* Requests are listed before the policies are followed, so that none is newer than they are. */
static bool work_once(struct term *term, bool is_first)
{
    uint64_t wakeups = shared_load(&term->leader_state->wakeups), due_ns = UINT64_MAX;
    size_t count = mailbox_list(&term->syncer->map->mailbox, is_first, term->serials);

    if (!follow(term) || !beat(term, now_of(term)))
        return false;
    if (redis_client_health(term->desk.client) != REDIS_STARTING)
        syncer_be_ready(term->syncer);
    desk_take(&term->desk, term->serials, count);

    uint64_t now = now_of(term);
    if (now >= term->swept_ns + HEARTBEAT_INTERVAL_NS && term->leaves_ns == 0) {
        term->swept_ns = now;
        books_sweep(&term->desk.books);
        books_heed_recalls(&term->desk.books, false, now);
    }
    if (link_of(term, now) != LINK_DOWN)
        due_ns = desk_review(&term->desk, now);
    if (has_wound_up(term, due_ns, now))
        return false;
    wait_for_work(term, wakeups, due_ns);
    return true;
}

/* Each term reports under a number of its own, so it need not know how far the last had got. */
void term_serve(struct syncer *syncer, struct pair post)
{
    struct leader_state *leader_state = &syncer->map->region.header->leader_state;
    struct term *term = calloc(1, sizeof *term);
    uint64_t host;

    if (term && getentropy(&host, sizeof host) == 0) {
        term->syncer = syncer;
        term->leader_state = leader_state;
        term->post = post;
        desk_open(&term->desk, syncer->map, post.tag,
                  (int64_t)low_bits(host, HOST_NUMBER_BITS) + 1);
        syncer_report(syncer, "syncing region %s", format_path(syncer->map->region.name).text);
        for (bool is_first = true; work_once(term, is_first); is_first = false)
            syncer->complaint.message[0] = '\0';

        bool was_replaced = shared_load(&leader_state->post.tag) != post.tag;
        leader_resign(leader_state, term->post, shared_load(&syncer->is_stopping));
        disconnect(term);
        desk_close(&term->desk);
        syncer_report(syncer, was_replaced ? "another syncer has taken over" : "no longer syncing");
    }
    free(term);
}
