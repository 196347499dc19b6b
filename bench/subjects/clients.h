/* The client addresses of the subjects that check whole HTTP requests, one for each key. */
#pragma once

#include <netinet/in.h>

#include "runner/traffic.h"

/* Takes the addresses from address_numbered(`first`) on, except those that `skips`, if given. */
void clients_choose(uint64_t count, uint64_t first, bool skips(const struct sockaddr_in *peer));

/* Looks up the addresses of the next interval's keys, outside the timed part. */
void clients_prepare(const struct key *keys, size_t count);
const struct sockaddr_in *clients_of_interval(void);

void clients_free(void);
