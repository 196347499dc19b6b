/* What plain sockets and TLS report alike. */
#pragma once

#include "base/error.h"

/* The error code of a timeout. It is private, because faults are only logged. */
#define FAULT_TIMEOUT 1

/* How a step on a non-blocking socket went. After IO_FAILED, a fault says why. */
enum io_status { IO_DONE, IO_WANTS_READ, IO_WANTS_WRITE, IO_FAILED };

/* Reports errno's `number`; 0 means that the server hung up. */
enum io_status io_fail(ratemap_error *fault, int number);
