#pragma once

#include <ratemap.h>

/* One line on stdout, such as "denied (limit): 0 of 10 remaining, retry after 6s". */
void print_decision(const ratemap_decision *decision, const char *verb, bool names_policy);
