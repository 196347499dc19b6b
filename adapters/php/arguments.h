/* Arguments that are more than Zend can check. Each function throws if it returns false. */
#pragma once

#include "judge.h"

/* (?string $policy = null, ?string $key = null, float|string $cost = 1) */
bool arguments_read_question(zend_execute_data *execute_data, struct question *question);

/* Reads 1 to RATEMAP_REQUESTS_MAX of [policy, key] or [policy, key, cost]. */
bool arguments_read_limits(HashTable *limits, struct question *questions);
