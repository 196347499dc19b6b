/* The result of non-blocking I/O, common to plain sockets and TLS. */
#pragma once

#include "base/error.h"

/* The error code of a timeout. It is private, because faults are only logged. */
#define FAULT_TIMEOUT 1

/* After IO_FAILED, the caller's `fault` holds the cause. */
enum io_status { IO_DONE, IO_WANTS_READ, IO_WANTS_WRITE, IO_FAILED };

/* Sets `fault` from an errno value, where 0 means that the server closed the connection. */
enum io_status io_fail(ratemap_error *fault, int number);
