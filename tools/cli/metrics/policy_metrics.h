/* The figures of ratemap_stats that every output has. */
#pragma once

#include <ratemap.h>

#include "number.h"

enum figure_kind {
    FIGURE_COUNTER,
    FIGURE_GAUGE,
    FIGURE_TOKENS, /* a counter that is a double */
};

struct figure {
    const char *name;
    const char *metric;
    enum figure_kind kind;
    size_t offset;
    const char *help;
};

/* Each list ends with a NULL name. The second is for cluster policies only. */
#define FIGURES_MAX 9
extern const struct figure common_figures[], cluster_figures[];

/* For a FIGURE_TOKENS, and for the others. */
double figure_tokens(const struct figure *figure, const ratemap_stats *stats);
uint64_t figure_count(const struct figure *figure, const ratemap_stats *stats);

struct number_text figure_text(const struct figure *figure, const ratemap_stats *stats);

/* The tokens in a lease, on average; 0 before the first. */
double mean_lease(const ratemap_stats *stats);
