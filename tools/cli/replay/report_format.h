/* The words and figures of a report, which the terminal and the page share. */
#pragma once

#include "number.h"
#include "replay/traffic.h"

struct phrase {
    char text[320];
};

/* "1,234,567" */
struct number_text format_count(uint64_t count);

/* "12.5%". Only none is "0%", and only all is "100%". */
struct number_text format_share(uint64_t part, uint64_t whole);

/* "1s", "15m" */
struct number_text format_period(int64_t ns);

/* N in the policy's period, as a policy file has it: "40/m". */
struct phrase format_limit(const struct tried_policy *policy, uint64_t n);

/* The limit that would spare the client; or "burst" or "queue" if only more of that would. */
struct phrase format_need(const struct tried_policy *policy, const struct client *client);

/* The settings that would do: "limit = 40/m", "limit = 9/s, or burst = 200". */
struct phrase format_sparing(const struct tried_policy *policy, size_t share);

/* The algorithm and the limit in plain words. */
struct phrase format_policy(const struct tried_policy *policy);
