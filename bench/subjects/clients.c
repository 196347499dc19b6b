#include "subjects/clients.h"

#include <stdlib.h>

#include "runner/support.h"
#include "subjects/records.h"

static struct sockaddr_in *clients; /* by the number of the key */
static struct sockaddr_in *peers;

void clients_choose(uint64_t count, uint64_t first, bool skips(const struct sockaddr_in *peer))
{
    clients = allocate(count, sizeof *clients);
    for (struct sockaddr_in *client = clients; client < clients + count; client++) {
        do
            *client =
                (struct sockaddr_in){AF_INET, .sin_addr.s_addr = htonl(address_numbered(first++))};
        while (skips && skips(client));
    }
}

void clients_prepare(const struct key *keys, size_t count)
{
    free(peers);
    peers = allocate(count, sizeof *peers);
    for (size_t i = 0; i < count; i++)
        peers[i] = clients[number_of_key(&keys[i])];
}

const struct sockaddr_in *clients_of_interval(void)
{
    return peers;
}

void clients_free(void)
{
    free(clients);
    free(peers);
}
