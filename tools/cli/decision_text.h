/* Prints a decision as text. */
#pragma once

#include <ratemap.h>

/* Prints text such as "denied (limit): 0 of 10 remaining, retry after 6s", without a newline. */
void print_decision(const ratemap_decision *decision, const char *verb, bool shows_policy);

double floor_to_thousandth(double amount);
