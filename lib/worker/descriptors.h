/* Checks a request to Envoy's rate limit service by the [descriptor] sections. */
#pragma once

#include "worker/pass.h"

int check_descriptors(struct pass *pass);
