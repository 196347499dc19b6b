#include "delay.h"

#include <apr_portable.h>
#include <poll.h>

#include "../../tools/common/clock.h"
#include "../../tools/common/decision.h"

/* Nothing wakes us when a stream is reset, or a server that is stopping closes our socket. */
#define SLICE_NS (NS_PER_SECOND / 20)

/* An HTTP/2 stream has no socket of its own: mod_http2 reads the shared one, and sets `aborted`. */
static bool client_stays(conn_rec *connection, int64_t wait_ns)
{
    struct pollfd watch = {.fd = -1, .events = POLLRDHUP};
    apr_socket_t *socket = connection->master ? NULL : ap_get_conn_socket(connection);

    if (socket && (apr_os_sock_get(&watch.fd, socket) != APR_SUCCESS || watch.fd < 0))
        return false;
    return ppoll(&watch, 1, &(struct timespec){.tv_nsec = wait_ns}, NULL) <= 0 &&
           !connection->aborted;
}

bool delay_wait_out(conn_rec *connection, ratemap_decision *decision)
{
    int64_t start_ns = steady_ns(), left_ns = decision->delay_ns;

    while (left_ns > 0) {
        if (!client_stays(connection, left_ns < SLICE_NS ? left_ns : SLICE_NS))
            return false;
        left_ns = decision->delay_ns - (steady_ns() - start_ns);
    }
    decision_age(decision, decision->delay_ns);
    return true;
}
