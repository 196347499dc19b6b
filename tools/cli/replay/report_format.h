/* Text formatting shared by the text and HTML reports. */
#pragma once

#include "number.h"
#include "replay/traffic.h"

struct report_text {
    char text[320];
};

/* "1,234,567" */
struct number_text format_count(uint64_t count);

/* "12.5%". A share that is not exactly 0% or 100% is never rounded to it. */
struct number_text format_percent(uint64_t part, uint64_t whole);

/* A limit of `n` over the policy's period, in policy file syntax: "40/m", or "40" in flight. */
struct report_text format_limit(const struct replay_policy *policy, uint64_t n);

/* The client's required limit, or "larger burst" or "larger queue" if no limit is enough. */
struct report_text format_required_limit(const struct replay_policy *policy,
                                         const struct client *client);

/* For example "limit = 40/m", or "limit = 9/s, or burst = 200 at the current limit". */
struct report_text format_recommendation(const struct replay_policy *policy, size_t percentile);

/* "2.5% of requests (5 of 200) and 10.0% of clients (1 of 10)" */
struct report_text format_denials(struct impact impact, uint64_t clients);

/* "that limit would deny 2.5% of ...", or "" if no such setting is recommended. */
struct report_text format_impact(const struct replay_policy *policy, enum setting_kind kind,
                                 size_t percentile);

/* The policy's algorithm and a summary of its limit. */
struct report_text format_policy(const struct replay_policy *policy);
