/* Simulated hosts. Each has a region, a syncer process and caller processes. These functions exit
 * on failure, and the processes end with their parent. */
#pragma once

#include <ratemap.h>
#include <sys/types.h>

#include "cluster/load.h"

struct host {
    ratemap *map;
    ratemap_policy *policy;
    pid_t syncer;
    pid_t standby; /* or 0 */
};

/* Opens one host's region and finds its policy. It starts no syncer. */
struct host host_open(const struct load *load, size_t number, uint64_t flags);

/* Returns once every syncer has reached Redis. */
void hosts_start(struct host *hosts, const struct load *load);

/* Sends each request when it is due, or as soon as its caller is free. */
void hosts_send_load(const struct host *hosts, const struct load *load, struct schedule *schedule);

/* The syncers return their leases. The maps stay open. */
void hosts_stop(const struct host *hosts, const struct load *load);
