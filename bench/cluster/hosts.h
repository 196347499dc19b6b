/* The hosts: a region each, with a process for its syncer and some that check. These exit on
 * failure, and the processes end with their parent.
 */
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

/* The map of `load->policy` for one host, and its policy. No syncer is started. */
struct host host_open(const struct load *load, size_t number, uint64_t flags);

/* Returns once every syncer has reached Redis. */
void hosts_start(struct host *hosts, const struct load *load);

/* Makes each attempt when it is due, or as soon after as its caller is free. */
void hosts_offer(const struct host *hosts, const struct load *load, struct schedule *schedule);

/* The syncers give back their leases. The maps stay open. */
void hosts_stop(const struct host *hosts, const struct load *load);
