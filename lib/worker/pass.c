#include "worker/pass.h"

#include <stdlib.h>

#include "http/acl.h"
#include "http/client_ban.h"

bool pass_create_state(struct pass *pass, const ratemap_request *requests, size_t count)
{
    const ratemap_worker_request *request = pass->request;
    size_t decisions = count > 1 ? count : 0;
    size_t bytes = sizeof(struct request_state) + decisions * sizeof(ratemap_decision);

    for (size_t i = 0; i < count; i++)
        bytes += sizeof *requests + requests[i].key_len + 1;
    struct request_state *state =
        request->allocate ? request->allocate(request->context, bytes) : malloc(bytes);
    pass->state = state;
    if (unlikely(!state)) {
        pass->is_out_of_memory = true;
        return false;
    }

    ratemap_request *copies = (ratemap_request *)(state + 1);
    char *key = (char *)((ratemap_decision *)(copies + count) + decisions);
    for (size_t i = 0; i < count; i++) {
        copies[i] = requests[i];
        copies[i].key = memcpy(key, requests[i].key, requests[i].key_len);
        key += requests[i].key_len;
        *key++ = '\0';
    }
    request_state_init(state, pass->worker, request, pass->ref, pass->epoch, count);
    return true;
}

bool pass_decide_by_address(struct pass *pass, const ratemap_http_request *http, int *status)
{
    ratemap *map = pass->ref->map;
    struct client client;
    struct acl_result acl = acl_check_request(map, http, &client);
    char key[RATEMAP_KEY_MAX];

    *status = RATEMAP_OK;
    if (acl.is_allowed)
        pass_create_state(pass, NULL, 0);
    if (acl.ban_ns == 0)
        return acl.is_allowed;

    ratemap_request request;
    ban_request_init(&request, map, key, client_key(&client, map_http(map).ipv6_prefix, key));
    if (pass_create_state(pass, &request, 1)) {
        ban_count_denial(&request, &client.address, acl.now);
        ban_fill_decision(&request, acl.ban_ns, &pass->state->check.decision);
        *status = RATEMAP_DENIED;
    }
    return true;
}
