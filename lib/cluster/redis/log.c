#include "cluster/redis/log.h"

#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "cluster/redis/client_context.h"

#define REFUSAL_GAP_NS (10 * NS_PER_SECOND)

void count_error(struct redis_client *client)
{
    if (client->options.count_error)
        client->options.count_error(client->options.context);
}

void count_reconnect(struct redis_client *client)
{
    if (client->options.count_reconnect)
        client->options.count_reconnect(client->options.context);
}

void note(struct redis_client *client, const char *message)
{
    if (client->options.note)
        client->options.note(client->options.context, message);
}

static void note_with_cause(struct redis_client *client, const char *kind,
                            const struct redis_address *address, const char *what,
                            const char *cause)
{
    bool is_ipv6 = address->port != 0 && strchr(address->host, ':');
    char port[sizeof ":65535"] = "", message[1024];

    if (address->port != 0)
        snprintf(port, sizeof port, ":%u", address->port);
    snprintf(message, sizeof message, "%s at %s%s%s%s %s%s", kind, is_ipv6 ? "[" : "",
             format_path(address->host).text, is_ipv6 ? "]" : "", port, what, cause);
    note(client, message);
}

void note_about(struct redis_client *client, const char *kind, const struct redis_address *address,
                const char *what)
{
    note_with_cause(client, kind, address, what, "");
}

static bool is_new(const ratemap_error *fault, uint64_t *noted)
{
    uint64_t before = *noted;

    *noted = fault->code == FAULT_TIMEOUT
                 ? 1
                 : hash_checksum(fault->message, strlen(fault->message)) | 1;
    return *noted != before;
}

void note_fault(struct redis_client *client, const char *kind, const struct redis_address *address,
                const ratemap_error *fault, uint64_t *noted)
{
    if (is_new(fault, noted))
        note_with_cause(client, kind, address,
                        fault->code == FAULT_TIMEOUT ? "" : "cannot be used: ", fault->message);
}

void note_refusal(struct redis_client *client, const struct redis_address *address,
                  const ratemap_error *fault)
{
    if (client->refusal_checksum != 0 && client->now_ns < client->refusal_noted_ns + REFUSAL_GAP_NS)
        return;
    if (is_new(fault, &client->refusal_checksum)) {
        client->refusal_noted_ns = client->now_ns;
        note_with_cause(client, "Redis", address, "rejected a command: ", fault->message);
    }
}
