#include "http/screen.h"

#include "check/denials.h"
#include "check/tickets.h"

/* An unfenced read is early by less than a client can notice. */
struct screening screening_at(const ratemap *map, const ratemap_http_request *request,
                              struct network_listing listing)
{
    uint64_t now = request->now_ns > 0 ? (uint64_t)request->now_ns : 0;

    if (!(request->flags & RATEMAP_AT) && !clock_now_unfenced(&map->region.clock, &now))
        now = clock_now(&map->region.clock);
    if (now < listing.allowed_until_ns)
        return (struct screening){.is_allowed = true};
    return (struct screening){false, time_left_ns(listing.banned_until_ns, now), now};
}

struct screening screen_request(const ratemap *map, const ratemap_http_request *request,
                                struct client *client)
{
    struct screening screening = {0};
    ratemap_error ignored;

    for (;;) {
        const struct region_view *region_view = map_read_lock(map);
        bool has_networks = records_have_networks(&region_view->records);
        bool is_done = !has_networks && records_are_current(&region_view->records);

        if (has_networks) {
            client_find(request, &region_view->routing.proxies, client);
            is_done = screen_client(map, region_view, request, &client->address, &screening);
        }
        urcu_bp_read_unlock();

        /* If the refresh fails, so does the check that follows. */
        if (likely(is_done) || !map_refresh((ratemap *)map, &ignored))
            return screening;
    }
}

void ban_count_denial(const ratemap_request *request, struct screening screening)
{
    const ratemap *map = request->policy->map;
    uint64_t counted = http_counters_add(map->region.header, HTTP_BANNED, 1);
    uint64_t fingerprint =
        fingerprint_of(hash_key(map->region.secret, request->key, request->key_len));

    urcu_bp_read_lock();
    denial_record_client(
        atomic_load(&map->region_view)->denial_log,
        (struct denial){fingerprint, request->key, request->key_len, screening.now}, counted);
    urcu_bp_read_unlock();
}

void ban_client_of(const ratemap_decision *decision, const ratemap_http_request *request)
{
    bool is_pending = decision->status == RATEMAP_PENDING;
    struct client client;

    if (!is_pending && !decision->reserved[STARTED_CLIENT_BAN])
        return;
    client_find(request, &map_read_lock(decision->policy->map)->routing.proxies, &client);
    urcu_bp_read_unlock();

    struct address address = address_to_ban(&client);
    if (is_pending)
        tickets_attribute(decision->ticket, NULL, address);
    else
        ban_client(decision, &address);
}
