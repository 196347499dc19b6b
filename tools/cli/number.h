/* Parsing and formatting of numbers. A parser accepts a string only if all of it is the number. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NS_PER_SECOND INT64_C(1000000000)
#define NS_PER_MS     INT64_C(1000000)

#define COST_RULE "must be a decimal number, 0 or more"

bool parse_cost(const char *text, double *cost);
bool parse_integer(const char *text, int max, int *number);

/* The rule takes `max` as a printf argument. */
#define POSITIVE_INTEGER_RULE "must be a whole number from 1 to %d"

bool parse_positive_integer(const char *text, int max, int *number);

/* Parses decimal seconds exactly. Digits after the ninth decimal place are ignored. */
bool parse_seconds(const char *text, int64_t *ns);

/* Converts a cost to thousandths, rounded like a policy whose `cost_unit` is `unit`. A cost above
 * every possible limit is capped at a value that is still above every limit. */
uint64_t cost_in_thousandths(double cost, double unit);

/* Sleeps for the whole time, even if signals arrive. */
void pause_for(int64_t ns);

struct number_text {
    char text[32];
};

/* The shortest text that parses back to the same value. */
struct number_text format_seconds(int64_t ns);
struct number_text format_amount(double amount);

/* Rounded for display: "28.9 MiB"; "0.5", "999" or "12.3k"; "45s" or "3h". */
struct number_text format_size(uint64_t bytes);
struct number_text format_si(double amount);
struct number_text format_age(int64_t seconds);

/* Rounded up, with at most two units: "45s", "9m 58s" or "7d". */
struct number_text format_time_left(int64_t ns);

/* Exact, in the largest unit that divides it: "1s", "15m". */
struct number_text format_period_ns(int64_t ns);
