/* Numbers in arguments, URLs and event lines. The whole text must be the number. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "../common/cost.h"

#define NS_PER_SECOND INT64_C(1000000000)
#define NS_PER_MS     INT64_C(1000000)

#define COST_RULE "must be a decimal number, 0 or more"

bool parse_whole(const char *text, int most, int *number);

/* An exact decimal. Places past the ninth are dropped. */
bool parse_seconds(const char *text, int64_t *ns);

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
