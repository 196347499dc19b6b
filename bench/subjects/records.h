/* Loads the overrides and the blocklist that a job's `records` asks for. */
#pragma once

#include <ratemap.h>
#include <stdio.h>

#include "runner/job.h"

/* Addresses in host order, spread evenly. The first `job->records` are in banned networks. */
uint32_t address_numbered(uint64_t number);

/* Prints the line of a network that contains that address. */
void print_network(FILE *file, uint64_t number);

void load_records(ratemap *map, const struct job *job);

/* Gives each of the job's keys the record that `job->own_record` names, if any. */
void load_own_records(ratemap *map, const struct job *job);
