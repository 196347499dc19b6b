#include "http/client_ban.h"

#include "check/denials.h"
#include "check/tickets.h"

/* Most of a flood is only counted, so the key is hashed only for the log. */
void ban_count_denial(const ratemap_request *request, const struct address *address, uint64_t now)
{
    const ratemap *map = request->policy->map;
    uint64_t counted = http_counters_add(map->region.header, HTTP_BANNED, 1);
    uint32_t words[2];

    memcpy(&words[0], address->bytes, sizeof words[0]);
    memcpy(&words[1], address->bytes + sizeof words[0], sizeof words[1]);

    uint64_t client = fibonacci_hash(fibonacci_hash(words[0]) ^ words[1]) >> 32;
    struct denial_log log = map_read_lock(map)->denial_log;
    bool is_sampled = log.area && denials_are_sampled(&log.area->budget, client, now);

    if (log.area && unlikely(!is_sampled || is_in_sample(counted))) {
        uint64_t fingerprint = key_fingerprint(map->region.secret, request->key, request->key_len);
        denial_budget_spend(&log.area->budget, client, now, is_sampled);
        denial_record_client(log, (struct denial){fingerprint, request->key, request->key_len, now},
                             is_sampled);
    }
    urcu_bp_read_unlock();
}

void ban_client_of(const ratemap_decision *decision, const ratemap_http_request *request)
{
    bool is_pending = decision->status == RATEMAP_PENDING;
    struct client client;

    if (!is_pending && !decision->reserved[STARTED_CLIENT_BAN])
        return;
    client_find(request, &map_read_lock(decision->policy->map)->routing, &client);
    urcu_bp_read_unlock();

    struct address address = address_to_ban(&client);
    if (is_pending)
        tickets_attribute(decision->ticket, false, address);
    else
        ban_client(decision, &address);
}
