#pragma once

#include "module.h"

/* Waits out a decision's delay, and makes its times count from the end of that. Returns false as
 * soon as the client has gone. */
bool delay_wait_out(conn_rec *connection, ratemap_decision *decision);
