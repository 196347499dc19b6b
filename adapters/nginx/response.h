/* Adds the headers to whatever answer a checked request ends with. */
#pragma once

#include "module.h"

INTERNAL void filter_install(void);
