#include "replay/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "number.h"

#define BAR_WIDTH 20

static int shown_width;

void progress_show(const char *stage, uint64_t lines, uint64_t done, uint64_t total)
{
    char line[80], bar[40] = "";

    if (!isatty(STDERR_FILENO))
        return;
    if (total > 0) {
        int percent = done < total ? (int)(100 * (double)done / (double)total) : 100;
        snprintf(bar, sizeof bar, " [%-*.*s] %3d%%", BAR_WIDTH, percent * BAR_WIDTH / 100,
                 "####################", percent);
    }
    snprintf(line, sizeof line, "%-8s%s %.8s lines", stage, bar, format_si((double)lines).text);
    shown_width = fprintf(stderr, "\r%-*s", shown_width, line) - 1;
}

void progress_clear(void)
{
    if (shown_width > 0)
        fprintf(stderr, "\r%*s\r", shown_width, "");
    shown_width = 0;
}
