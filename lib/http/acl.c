#include "http/acl.h"

#include "http/cors.h"

struct acl_result acl_check_request(const ratemap *map, const ratemap_http_request *request,
                                    struct client *client)
{
    struct acl_result acl = {0};
    ratemap_error ignored;

    for (;;) {
        const struct region_view *region_view = map_read_lock(map);
        bool has_networks = records_have_networks(&region_view->records);
        bool is_done = !has_networks && records_are_current(&region_view->records);

        if (has_networks) {
            client_find(request, &region_view->routing, client);
            is_done = acl_check_client(map, region_view, request, &client->address, &acl);
        }
        acl.is_allowed |=
            acl.ban_ns == 0 && cors_is_preflight(region_view->routing.options, request);
        urcu_bp_read_unlock();

        /* If the refresh fails, so does the check that follows. */
        if (likely(is_done) || !map_refresh((ratemap *)map, &ignored))
            return acl;
    }
}
