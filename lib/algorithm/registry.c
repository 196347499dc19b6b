#include "algorithm/registry.h"

#define ALGORITHM_ADDRESS(name, number) [number] = &(name),

const struct algorithm *const algorithms[ALGORITHM_COUNT] = {FOR_EACH_ALGORITHM(ALGORITHM_ADDRESS)};
