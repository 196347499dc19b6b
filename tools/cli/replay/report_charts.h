/* The page's charts, as inline SVG. They stretch to any width, and their text keeps its size. */
#pragma once

#include "replay/report.h"

/* A bar for each step: all the requests with the denied in front, or only those. */
void chart_timeline(FILE *file, const struct trial *trial, bool is_only_denied);

/* How many clients each N would hit. */
void chart_demand(FILE *file, const struct tried_policy *policy);
