/* Loads the overrides and the blocklist that a job's `records` asks for. */
#pragma once

#include <ratemap.h>

#include "runner/job.h"

/* The address of the client with this number, in host order. If `job->own_record` is "ban", it is
 * in one of the banned networks, and otherwise in none. */
uint32_t client_address(const struct job *job, uint64_t number);

void load_records(ratemap *map, const struct job *job);

/* Gives each of the job's keys the record that `job->own_record` names, if any. */
void load_own_records(ratemap *map, const struct job *job);
