/* A policy's `ban` and `ban_scope`: what follows a denial. */
#pragma once

#include "config/ini.h"

#define BAN_STEPS_MAX 8

/* These numbers are stored in regions. */
enum ban_scope { BAN_SCOPE_KEY = 0, BAN_SCOPE_CLIENT = 1 };

extern const char *const ban_scope_names[2];

/* This struct is part of the region format. It is all zeros for a policy that starts no bans. */
struct ban_rule {
    uint32_t step_count;
    uint32_t scope;
    uint64_t steps_ns[BAN_STEPS_MAX];
};

bool read_ban_rule(const struct source *source, const struct entry *steps,
                   const struct entry *scope, struct ban_rule *rule);

/* Whether the parser could have produced it. This guards against a damaged catalog. */
bool ban_rule_is_valid(const struct ban_rule *rule);

uint64_t ban_rule_longest_ns(const struct ban_rule *rule);

/* "10m, 1h, 1d", or "" if there are no steps. */
struct formatted format_ban_steps(const struct ban_rule *rule);
