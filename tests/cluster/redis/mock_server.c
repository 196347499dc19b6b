#include "mock_server.h"

#include <err.h>
#include <netdb.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/redis_servers.h"

struct listener {
    int fd;
    mock_answer *answer;
};

static void start_thread(void *(*run)(void *), int fd, mock_answer *answer)
{
    struct listener *listener = malloc(sizeof *listener);
    pthread_t thread;

    if (!listener)
        err(EXIT_FAILURE, "malloc");
    *listener = (struct listener){fd, answer};
    if (pthread_create(&thread, NULL, run, listener) != 0)
        errx(EXIT_FAILURE, "cannot start a thread");
    pthread_detach(thread);
}

static bool answer_all(const struct listener *listener, redisReader *reader)
{
    for (void *command; redisReaderGetReply(reader, &command) == REDIS_OK && command;) {
        const char *bytes = listener->answer(command);

        freeReplyObject(command);
        if (!bytes || send(listener->fd, bytes, strlen(bytes), MSG_NOSIGNAL) < 0)
            return false;
    }
    return true;
}

static void *serve(void *argument)
{
    struct listener *listener = argument;
    redisReader *reader = redisReaderCreate();
    char bytes[4096];

    for (ssize_t length; (length = read(listener->fd, bytes, sizeof bytes)) > 0;) {
        if (redisReaderFeed(reader, bytes, (size_t)length) != REDIS_OK ||
            !answer_all(listener, reader))
            break;
    }
    redisReaderFree(reader);
    close(listener->fd);
    free(listener);
    return NULL;
}

static void *accept_all(void *argument)
{
    struct listener *listener = argument;

    for (int fd; (fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        start_thread(serve, fd, listener->answer);
    free(listener);
    return NULL;
}

int mock_start(const char *host, mock_answer *answer)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST}, *address;
    int port = test_redis_reserve_port();
    char service[16];

    snprintf(service, sizeof service, "%d", port);
    if (getaddrinfo(host, service, &hints, &address) != 0)
        errx(EXIT_FAILURE, "%s is no address", host);

    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool listens =
        fd >= 0 && bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, 16) == 0;
    if (listens)
        start_thread(accept_all, fd, answer);
    else if (address->ai_family == AF_INET)
        err(EXIT_FAILURE, "cannot listen on port %d", port);
    freeaddrinfo(address);
    return listens ? port : 0;
}
