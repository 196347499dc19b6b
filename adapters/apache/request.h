/* The hooks that follow one request of a client, through its internal redirects. */
#pragma once

#include "module.h"

int request_check_early(request_rec *r);
int request_check_late(request_rec *r);
int request_follow_redirect(request_rec *r);
int request_switch_protocol(conn_rec *connection, request_rec *r, server_rec *server,
                            const char *protocol);
void request_insert_filter(request_rec *r);
