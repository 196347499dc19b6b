/* Loads a server on the loopback address for a fixed time, and prints what happened as JSON.
 *
 * Each attacker keeps a pipeline of requests full. Each honest client sends one request at a time,
 * with pauses between them. The key is the query string.
 */
#include <err.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nginx/histogram.h"
#include "runner/arguments.h"
#include "runner/subject.h"
#include "runner/support.h"
#include "runner/timer.h"

#define PIPELINE        32
#define REQUEST         "HEAD /?%.*s HTTP/1.1\r\nHost: bench\r\n\r\n"
#define HONEST_PAUSE_NS (4 * NS_PER_MS)
#define HONEST_KEYS     1000
#define SILENCE_MAX_NS  (30000 * NS_PER_MS)

static struct {
    uint64_t port, milliseconds, attackers, honest;
    uint64_t first_key, keys; /* the attackers use these in turn */
} load = {.keys = 1};

struct client {
    bool is_honest;
    size_t unanswered;
    int64_t sent_ns;
    size_t buffered;
    char buffer[16384];
};

static struct tally attack, honest;
static struct histogram honest_times;

static int connect_to_server(void)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)load.port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);

    if (descriptor < 0 ||
        setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        connect(descriptor, (struct sockaddr *)&address, sizeof address) != 0)
        err(EXIT_FAILURE, "port %" PRIu64, load.port);
    return descriptor;
}

static struct key next_key(bool is_honest)
{
    static uint64_t attacks, random = 1;

    if (!is_honest)
        return key_numbered(load.first_key + attacks++ % load.keys);

    struct key key = key_numbered((uint64_t)(random_fraction(&random) * HONEST_KEYS));
    key.bytes[0] = 'h';
    return key;
}

static void send_requests(struct client *client, int descriptor)
{
    char text[PIPELINE * (sizeof REQUEST + KEY_BYTES)];
    size_t length = 0;

    for (; client->unanswered < (client->is_honest ? 1 : PIPELINE); client->unanswered++)
        length += (size_t)snprintf(text + length, sizeof text - length, REQUEST, KEY_BYTES,
                                   next_key(client->is_honest).bytes);
    client->sent_ns = monotonic_ns();
    if (write(descriptor, text, length) != (ssize_t)length)
        err(EXIT_FAILURE, "write");
}

static void count_answer(struct client *client, const char *answer)
{
    struct tally *tally = client->is_honest ? &honest : &attack;
    const char *status = answer + strlen("HTTP/1.1 ");

    if (strncmp(status, "200", 3) == 0)
        tally->admitted++;
    else if (strncmp(status, "429", 3) == 0)
        tally->denied++;
    else
        errx(EXIT_FAILURE, "the server answered with %.3s", status);
    client->unanswered--;
    if (client->is_honest)
        histogram_add(&honest_times, (uint64_t)(monotonic_ns() - client->sent_ns));
}

static void read_answers(struct client *client, int descriptor)
{
    char *rest = client->buffer, *end = rest + client->buffered;
    ssize_t length = read(descriptor, end, sizeof client->buffer - client->buffered);

    if (length <= 0)
        errx(EXIT_FAILURE, "the server closed a connection");
    end += length;
    for (char *last; (last = memmem(rest, (size_t)(end - rest), "\r\n\r\n", 4)); rest = last + 4)
        count_answer(client, rest);
    client->buffered = (size_t)(end - rest);
    memmove(client->buffer, rest, client->buffered);
}

/* Sends the requests that are due, and returns whether any are unanswered. */
static bool send_due(struct client *clients, const struct pollfd *sockets, size_t count,
                     bool is_over)
{
    int64_t now_ns = monotonic_ns();
    bool is_waiting = false;

    for (size_t i = 0; i < count; i++) {
        struct client *client = &clients[i];

        if (!is_over && client->unanswered == 0 &&
            (!client->is_honest || now_ns - client->sent_ns >= HONEST_PAUSE_NS))
            send_requests(client, sockets[i].fd);
        if (client->unanswered > 0 && now_ns - client->sent_ns > SILENCE_MAX_NS)
            errx(EXIT_FAILURE, "the server does not answer");
        is_waiting |= client->unanswered > 0;
    }
    return is_waiting;
}

int main(int argc, char **argv)
{
    const struct field fields[] = {
        {"port", .count = &load.port},
        {"milliseconds", .count = &load.milliseconds},
        {"attackers", .count = &load.attackers},
        {"honest", .count = &load.honest},
        {"first_key", .count = &load.first_key},
        {"keys", .count = &load.keys},
        {0},
    };

    fields_parse(fields, "nginx/load.c", argc, argv);
    if (load.attackers == 0 || load.keys == 0)
        errx(EXIT_USAGE, "attackers and keys must be at least 1");

    size_t count = load.attackers + load.honest;
    struct client *clients = allocate(count, sizeof *clients);
    struct pollfd *sockets = allocate(count, sizeof *sockets);
    for (size_t i = 0; i < count; i++) {
        clients[i].is_honest = i < load.honest;
        sockets[i] = (struct pollfd){connect_to_server(), .events = POLLIN};
    }

    int64_t start_ns = monotonic_ns(), end_ns = start_ns + (int64_t)load.milliseconds * NS_PER_MS;
    for (bool is_over = false; send_due(clients, sockets, count, is_over);
         is_over = monotonic_ns() >= end_ns) {
        if (poll(sockets, count, 1) < 0)
            err(EXIT_FAILURE, "poll");
        for (size_t i = 0; i < count; i++) {
            if (sockets[i].revents)
                read_answers(&clients[i], sockets[i].fd);
        }
    }
    printf("{\"ns\": %" PRId64 ", \"admitted\": %" PRIu64 ", \"denied\": %" PRIu64
           ", \"honest_admitted\": %" PRIu64 ", \"honest_denied\": %" PRIu64
           ", \"honest_p50_ns\": %" PRIu64 ", \"honest_p99_ns\": %" PRIu64 "}\n",
           monotonic_ns() - start_ns, attack.admitted, attack.denied, honest.admitted,
           honest.denied, histogram_percentile(&honest_times, 500),
           histogram_percentile(&honest_times, 990));
    free(clients);
    free(sockets);
    return EXIT_SUCCESS;
}
