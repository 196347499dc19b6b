/* Coordinates are percentages of the plot area, measured from its top left corner. Labels go in the
 * margin that the style sheet leaves around it.
 */
#include "replay/report_charts.h"

#include <math.h>

#include "array.h"
#include "replay/timestamp.h"

#define CURVE_POINTS 240
#define HOUR_NS      (3600 * NS_PER_SECOND)

static void open_chart(FILE *file, const char *class, const char *label)
{
    fprintf(file, "<div class=\"plot %s\"><svg role=\"img\" aria-label=\"%s\">", class, label);
}

static void draw_grid_line(FILE *file, double y, double amount)
{
    fprintf(file,
            "<line class=\"grid\" x2=\"100%%\" y1=\"%.2f%%\" y2=\"%.2f%%\"/>"
            "<text x=\"-8\" y=\"%.2f%%\" dy=\"4\" text-anchor=\"end\">%s</text>",
            y, y, y, format_si(amount).text);
}

static void draw_tick(FILE *file, double x, const char *anchor, const char *label)
{
    fprintf(file, "<text x=\"%.2f%%\" y=\"100%%\" dy=\"18\" text-anchor=\"%s\">%s</text>", x,
            anchor, label);
}

/* Rounds up to a round number whose half is also a round integer. */
static double axis_maximum(uint64_t max)
{
    static const uint64_t multiples[] = {2, 4, 6, 8, 10};

    for (uint64_t power = 1;; power *= 10) {
        for (size_t i = 0; i < COUNT_OF(multiples); i++) {
            if (multiples[i] * power >= max)
                return (double)(multiples[i] * power);
        }
    }
}

static void draw_bar(FILE *file, const char *class, double x, double width, double height)
{
    /* A minimum height keeps one denial among millions visible. */
    height = height > 0 ? fmax(height, 1) : 0;
    if (height > 0)
        fprintf(file,
                "<rect class=\"%s\" x=\"%.2f%%\" y=\"%.2f%%\" width=\"%.2f%%\" height=\"%.2f%%\"/>",
                class, x + width * 0.1, 100 - height, width * 0.8, height);
}

static int64_t start_of(const struct simulation *sim, size_t step)
{
    return sim->start_ns + (int64_t)step * sim->step_ns;
}

static void draw_times(FILE *file, const struct simulation *sim)
{
    enum timestamp_form form = sim->step_ns >= 24 * HOUR_NS   ? TIMESTAMP_DAY
                               : sim->step_ns >= HOUR_NS / 60 ? TIMESTAMP_MINUTE
                                                              : TIMESTAMP_CLOCK;
    size_t count = sim->step_count, middle = count / 2;

    draw_tick(file, 0, "start", timestamp_format(sim->start_ns, form).text);
    if (count >= 10)
        draw_tick(file, 100 * ((double)middle + 0.5) / (double)count, "middle",
                  timestamp_format(start_of(sim, middle), form).text);
    if (count >= 2)
        draw_tick(file, 100, "end", timestamp_format(start_of(sim, count - 1), form).text);
}

void chart_timeline(FILE *file, const struct simulation *sim, bool is_only_denied)
{
    double width = 100 / (double)sim->step_count;
    uint64_t max = 0;

    for (size_t i = 0; i < sim->step_count; i++) {
        uint64_t amount = is_only_denied ? sim->steps[i].denied : sim->steps[i].requests;
        max = amount > max ? amount : max;
    }

    double top = axis_maximum(max);
    open_chart(file, is_only_denied ? "low" : "high",
               is_only_denied ? "Denials over time" : "Requests over time");
    for (int half = 0; half <= 2; half++)
        draw_grid_line(file, 100 - 50 * half, top * half / 2);
    for (size_t i = 0; i < sim->step_count; i++) {
        struct counts step = sim->steps[i];
        if (step.requests == 0)
            continue;
        fprintf(file, "<g><title>%s: %s of %s denied</title>",
                timestamp_format(start_of(sim, i), TIMESTAMP_FULL).text,
                format_count(step.denied).text, format_count(step.requests).text);
        if (!is_only_denied)
            draw_bar(file, "allowed", (double)i * width, width, 100 * (double)step.requests / top);
        draw_bar(file, "denied", (double)i * width, width, 100 * (double)step.denied / top);
        fputs("</g>", file);
    }
    draw_times(file, sim);
    fputs("</svg></div>\n", file);
}

static uint64_t count_affected(const struct replay_policy *policy, double n)
{
    uint64_t low = 0, high = policy->clients;

    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if ((double)policy->required_limits[middle] <= n)
            low = middle + 1;
        else
            high = middle;
    }
    return policy->clients - low;
}

/* Both axes are logarithmic. Zero clients is drawn half a decade below one client. */
struct axes {
    int decades_wide, decades_high;
};

static double x_of(struct axes axes, double n)
{
    return 100 * log10(fmax(n, 1)) / axes.decades_wide;
}

static double y_of(struct axes axes, double clients)
{
    return clients > 0 ? 100 - 100 * (log10(clients) + 0.5) / (axes.decades_high + 0.5) : 100;
}

static struct axes axes_for(const struct replay_policy *policy)
{
    uint64_t bounded = policy->clients - count_affected(policy, (double)NO_LIMIT / 2);
    double widest =
        fmax(policy->info.count, bounded ? (double)policy->required_limits[bounded - 1] : 1);

    return (struct axes){(int)log10(fmax(widest, 1) * 1.1) + 1,
                         (int)ceil(log10(fmax((double)count_affected(policy, 1), 2)))};
}

static void draw_limit(FILE *file, const struct replay_policy *policy, struct axes axes, double n)
{
    double x = x_of(axes, n);

    draw_tick(file, x, x > 99 ? "end" : "middle",
              axes.decades_wide <= 3 ? format_limit(policy, (uint64_t)n).text : format_si(n).text);
}

static void draw_limits(FILE *file, const struct replay_policy *policy, struct axes axes)
{
    for (int decade = 0; decade <= axes.decades_wide; decade += 1 + axes.decades_wide / 7) {
        draw_limit(file, policy, axes, pow(10, decade));
        if (axes.decades_wide <= 2 && decade < axes.decades_wide)
            draw_limit(file, policy, axes, 3 * pow(10, decade));
    }
}

static void draw_curve(FILE *file, const struct replay_policy *policy, struct axes axes)
{
    double drawn = -1;

    fputs("<svg viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\"><path class=\"curve\" "
          "d=\"M0 100",
          file);
    for (int point = 0; point <= CURVE_POINTS; point++) {
        double n = floor(pow(10, (double)(point * axes.decades_wide) / CURVE_POINTS));
        double y = y_of(axes, (double)count_affected(policy, n));
        if (y != drawn)
            fprintf(file, "H%.2fV%.2f", x_of(axes, n), y);
        drawn = y;
    }
    fputs("H100V100\"/></svg>", file);
}

void chart_affected_clients(FILE *file, const struct replay_policy *policy)
{
    struct axes axes = axes_for(policy);
    double now = x_of(axes, policy->info.count);

    open_chart(file, "high", "Affected clients by limit");
    draw_grid_line(file, 100, 0);
    for (int decade = 0; decade <= axes.decades_high; decade++)
        draw_grid_line(file, y_of(axes, pow(10, decade)), pow(10, decade));
    draw_limits(file, policy, axes);
    draw_curve(file, policy, axes);

    fprintf(file,
            "<line class=\"now\" x1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"100%%\"/>"
            "<text class=\"now\" x=\"%.2f%%\" y=\"-6\" text-anchor=\"middle\">current</text>",
            now, now, now);
    for (size_t i = 0; i < PERCENTILE_COUNT; i++) {
        double n = (double)policy->recommended[SETTING_LIMIT][i].amount;
        if (policy->recommended[SETTING_LIMIT][i].amount != NO_LIMIT)
            fprintf(file, "<circle class=\"share%zu\" cx=\"%.2f%%\" cy=\"%.2f%%\" r=\"%zu\"/>", i,
                    x_of(axes, n), y_of(axes, (double)count_affected(policy, n)), 6 - 2 * i);
    }
    fputs("</svg></div>\n", file);
}
