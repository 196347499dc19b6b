#pragma once

#include <ratemap.h>

/* Text that holds all that the public calls can tell of a region that has seen the history, and
 * what it then decides over the next hours. The caller frees it. */
char *report_on(ratemap *map);
