#include "cluster/load.h"

#include <err.h>

#include "runner/arguments.h"
#include "runner/percentile.h"
#include "runner/support.h"
#include "runner/timer.h"
#include "runner/traffic.h"

#define RATE_MAX         10000000
#define MILLISECONDS_MAX 3600000

static void require_range(const char *name, uint64_t value, uint32_t least, uint32_t most)
{
    if (value < least || value > most)
        errx(EXIT_USAGE, "%s must be from %u to %u", name, least, most);
}

struct load load_parse(int argc, char **argv)
{
    struct load load = {.hosts = 1, .callers = 1, .keys = 1};
    const struct field fields[] = {
        {"folder", .text = &load.folder},
        {"policy", .text = &load.policy},
        {"hosts", .count = &load.hosts},
        {"callers", .count = &load.callers},
        {"standby", .flag = &load.standby},
        {"seed", .count = &load.seed},
        {"milliseconds", .count = &load.milliseconds},
        {"rate", .count = &load.rate},
        {"keys", .count = &load.keys},
        {"hot_percent", .count = &load.hot_percent},
        {"move_ms", .count = &load.move_ms},
        {0},
    };

    fields_parse(fields, "cluster/load.h", argc, argv);
    if (!load.folder || !load.policy)
        errx(EXIT_USAGE, "folder and policy are required");
    require_range("hosts", load.hosts, 1, HOSTS_MAX);
    require_range("callers", load.callers, 1, CALLERS_MAX);
    require_range("milliseconds", load.milliseconds, 1, MILLISECONDS_MAX);
    require_range("rate", load.rate, 1, RATE_MAX);
    require_range("keys", load.keys, 1, RATE_MAX);
    require_range("hot_percent", load.hot_percent, 0, 100);
    return load;
}

static uint64_t draw_below(uint64_t *random, uint64_t bound)
{
    return (uint64_t)(random_fraction(random) * (double)bound);
}

static uint64_t draw_host(const struct load *load, uint64_t *random, int64_t due_ns)
{
    uint64_t hot = load->move_ms ? (uint64_t)(due_ns / NS_PER_MS) / load->move_ms : 0;

    if (load->hot_percent == 0)
        return draw_below(random, load->hosts);
    if (draw_below(random, 100) < load->hot_percent)
        return hot % load->hosts;
    return (hot + 1 + draw_below(random, load->hosts - 1)) % load->hosts;
}

/* Given their count, Poisson arrival times are sorted uniform samples. */
static int64_t *random_times(const struct load *load, uint64_t *random, size_t count)
{
    int64_t *times = allocate(count, sizeof *times);

    for (size_t i = 0; i < count; i++)
        times[i] = (int64_t)draw_below(random, load->milliseconds * NS_PER_MS);
    sort_times(times, count);
    return times;
}

struct schedule *load_generate(const struct load *load)
{
    size_t count = (load->rate * load->milliseconds + 999) / 1000;
    require_memory(count * sizeof(struct attempt) * 2);

    struct schedule *schedule = allocate_shared(sizeof *schedule + count * sizeof(struct attempt));
    uint64_t random = load->seed;
    int64_t *times = random_times(load, &random, count);

    schedule->count = count;
    for (size_t i = 0; i < count; i++) {
        struct attempt *attempt = &schedule->attempts[i];
        attempt->due_ns = times[i];
        attempt->key = (uint32_t)draw_below(&random, load->keys);
        attempt->host = (uint16_t)draw_host(load, &random, times[i]);
        attempt->caller = (uint16_t)draw_below(&random, load->callers);
    }
    free(times);
    return schedule;
}
