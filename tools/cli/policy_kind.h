/* Tells the kinds of policies apart. */
#pragma once

#include <ratemap.h>
#include <string.h>

static inline bool is_fair_share(const ratemap_policy_info *info)
{
    return info->algorithm && strcmp(info->algorithm, "fair-share") == 0;
}

static inline bool is_cluster_policy(const ratemap_policy_info *info)
{
    return info->scope && strcmp(info->scope, "cluster") == 0;
}
