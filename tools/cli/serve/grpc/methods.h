/* The gRPC methods. Each gets a call whose request is complete, and answers it now or later. */
#pragma once

#include <string.h>

#include "serve/grpc/call.h"

#define RATE_LIMIT_SERVICE "envoy.service.ratelimit.v3.RateLimitService"
#define HEALTH_SERVICE     "grpc.health.v1.Health"

void should_rate_limit(struct call *call);
void check_health(struct call *call);

static inline bool bytes_are(const uint8_t *bytes, size_t length, const char *text)
{
    return length == strlen(text) && (length == 0 || memcmp(bytes, text, length) == 0);
}
