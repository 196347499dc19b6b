/* What plain sockets and TLS report alike. */
#pragma once

#include "base/error.h"

/* The error code of a timeout. It is private, because faults are only logged. */
#define FAULT_TIMEOUT 1

/* How a step on a non-blocking socket went. After TRANSFER_FAILED, a fault says why. */
enum transfer { TRANSFER_DONE, TRANSFER_WANTS_READ, TRANSFER_WANTS_WRITE, TRANSFER_FAILED };

/* Reports errno's `number`; 0 means that the server hung up. */
enum transfer transfer_fail(ratemap_error *fault, int number);
