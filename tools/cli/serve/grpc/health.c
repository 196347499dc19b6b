/* grpc.health.v1.Health/Check, which agrees with /healthz. */
#include "messages.pb-c.h"
#include "serve/grpc/methods.h"

void check_health(struct call *call)
{
    const Pb__HealthRequest *request = call_message(call, &pb__health_request__descriptor);
    Pb__HealthResponse response = PB__HEALTH_RESPONSE__INIT;

    if (!request)
        return;
    if (request->service.len > 0 &&
        !bytes_are(request->service.data, request->service.len, RATE_LIMIT_SERVICE)) {
        call_fail(call, GRPC_NOT_FOUND,
                  "unknown service; leave it empty, or use " RATE_LIMIT_SERVICE);
        return;
    }
    response.status = limiter_check_health(call->channel->server) == RATEMAP_OK
                          ? PB__HEALTH__SERVING
                          : PB__HEALTH__NOT_SERVING;
    call_reply(call, &response.base);
}
