/* Finds out whether a request's peer is in `trusted_proxies`. */
#pragma once

#include <ratemap.h>

/* Writes the peer's own key and returns its length. Returns 0 if the peer is a trusted proxy. */
int untrusted_peer_key(const ratemap *map, ratemap_http_request request, char key[RATEMAP_KEY_MAX]);
