/* Numbers in arguments, URLs and event lines. The whole text must be the number. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "../common/clock.h"
#include "../common/cost.h"

#define COST_RULE "must be a decimal number, 0 or more"

bool parse_whole(const char *text, int most, int *number);

/* An exact decimal. Places past the ninth are dropped. */
bool parse_seconds(const char *text, int64_t *ns);

/* A cost in thousandths, rounded as by a policy whose `cost_unit` is `unit`. A cost that no policy
 * could admit is cut down to another such. */
uint64_t cost_in_thousandths(double cost, double unit);

struct number_text {
    char text[32];
};

/* The shortest forms that read back the same. */
struct number_text format_seconds(int64_t ns);
struct number_text format_amount(double amount);

/* Rounded, for people: "28.9 MiB"; "0.5", "999" or "12.3k"; "45s" or "3h". */
struct number_text format_size(uint64_t bytes);
struct number_text format_brief(double amount);
struct number_text format_age(int64_t seconds);
