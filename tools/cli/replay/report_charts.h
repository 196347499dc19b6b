/* The charts of the HTML report, as inline SVG. They scale to any width with a fixed text size. */
#pragma once

#include "replay/report.h"

/* Draws a bar per time step: either all requests with denials in front, or only the denials. */
void chart_timeline(FILE *file, const struct simulation *simulation, bool is_only_denied);

/* Plots the number of affected clients against the limit. */
void chart_affected_clients(FILE *file, const struct replay_policy *policy);
