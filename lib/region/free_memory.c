/* A cgroup's usage counter includes caches, which normally grow to fill its limit. So only the
 * memory that cannot be dropped counts as used here: anonymous pages, tmpfs files, which are on the
 * same lists, and what the kernel has locked.
 *
 * A server whose region is refused fails open. So the result is an upper bound with no margin, and
 * whatever cannot be read counts as free. */
#include "region/free_memory.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/integer.h"
#include "base/read_file.h"
#include "base/span.h"

#define NO_LIMIT UINT64_MAX

#define V1_MOUNT "/sys/fs/cgroup/memory"
#define V2_MOUNT "/sys/fs/cgroup"

/* What is left under the limits of a cgroup and its ancestors. */
struct headroom {
    uint64_t memory;
    uint64_t memory_and_swap;
};

/* The text is empty if the file cannot be read. */
struct small_file {
    char text[4096];
};

static struct small_file read_small_file(const char *directory, const char *name)
{
    struct small_file contents;
    char path[PATH_MAX + 32];

    snprintf(path, sizeof path, "%s/%s", directory, name);
    host_read(path, contents.text, sizeof contents.text);
    return contents;
}

static uint64_t number_in(struct span text, uint64_t otherwise)
{
    uint64_t number;

    return span_read_number(span_word(&text, ":\n"), INT64_MAX, &number) ? number : otherwise;
}

static uint64_t read_number(const char *directory, const char *name, uint64_t otherwise)
{
    struct small_file file = read_small_file(directory, name);

    return number_in(span_of(file.text), otherwise);
}

/* The number on the line "KEY NUMBER". `key` is in lower case. */
static uint64_t field(const struct small_file *file, const char *key, uint64_t otherwise)
{
    for (struct span rest = span_of(file->text); rest.length > 0;) {
        struct span line = span_cut(&rest, '\n');
        if (span_is(span_word(&line, ":"), key))
            return number_in(line, otherwise);
    }
    return otherwise;
}

static void lower_to_fit(uint64_t *headroom, uint64_t limit, uint64_t used)
{
    if (limit != NO_LIMIT)
        *headroom = min_u64(*headroom, subtract_or_zero(limit, used));
}

/* The hierarchical limits include those of ancestors that a container cannot see. Before Linux
 * 5.11, an ancestor could be set to leave its children unlimited. */
static void read_v1(const char *cgroup, struct headroom *headroom)
{
    bool is_ancestor = headroom->memory != NO_LIMIT;
    if (is_ancestor && read_number(cgroup, "memory.use_hierarchy", 1) == 0)
        return;

    struct small_file stat = read_small_file(cgroup, "memory.stat");
    uint64_t used = field(&stat, "total_active_anon", 0) + field(&stat, "total_inactive_anon", 0) +
                    field(&stat, "total_unevictable", 0);

    lower_to_fit(&headroom->memory, field(&stat, "hierarchical_memory_limit", NO_LIMIT), used);
    lower_to_fit(&headroom->memory_and_swap, field(&stat, "hierarchical_memsw_limit", NO_LIMIT),
                 used + field(&stat, "total_swap", 0));
}

/* A swap limit matters only for the memory limits at or below it. To stay within a higher one, the
 * kernel can swap out other cgroups. A page in the swap cache is charged as memory and as swap. */
static void read_v2(const char *cgroup, struct headroom *headroom)
{
    static const char *const kept[] = {
        "active_anon", "inactive_anon", "unevictable", "slab_unreclaimable",
        "pagetables",  "kernel_stack",  "sock"};
    struct small_file stat = read_small_file(cgroup, "memory.stat");
    uint64_t used = 0;

    for (size_t i = 0; i < COUNT_OF(kept); i++)
        used += field(&stat, kept[i], 0);
    lower_to_fit(&headroom->memory, read_number(cgroup, "memory.max", NO_LIMIT), used);

    uint64_t swap = NO_LIMIT;
    lower_to_fit(&swap, read_number(cgroup, "memory.swap.max", NO_LIMIT),
                 subtract_or_zero(read_number(cgroup, "memory.swap.current", 0),
                                  field(&stat, "swapcached", 0)));
    if (headroom->memory != NO_LIMIT && swap != NO_LIMIT)
        lower_to_fit(&headroom->memory_and_swap, headroom->memory + swap, 0);
}

typedef void cgroup_reader(const char *cgroup, struct headroom *headroom);

/* A container may have its own cgroup at the mount point, and yet be told the path on the host.
 * Then that path does not exist, and any part of it that does is another cgroup. A path with ".."
 * is outside this cgroup namespace. */
static void read_with_ancestors(const char *mount, struct span path, cgroup_reader *read,
                                struct headroom *headroom)
{
    char cgroup[PATH_MAX];

    if (span_take(&(struct span){path.start, path.length}, "/.."))
        return;
    snprintf(cgroup, sizeof cgroup, "%s%.*s", mount, (int)path.length, path.start);
    if (access(cgroup, F_OK) != 0)
        cgroup[strlen(mount)] = '\0';
    for (; strlen(cgroup) >= strlen(mount); *strrchr(cgroup, '/') = '\0')
        read(cgroup, headroom);
}

static bool lists_memory(struct span controllers)
{
    while (controllers.length > 0) {
        if (span_is(span_cut(&controllers, ','), "memory"))
            return true;
    }
    return false;
}

/* Each line of the file is "ID:CONTROLLERS:PATH". Version 2 lists no controllers. */
static uint64_t free_in_cgroup(uint64_t free_swap)
{
    struct headroom headroom = {NO_LIMIT, NO_LIMIT};
    struct small_file cgroups = read_small_file("/proc/self", "cgroup");

    for (struct span rest = span_of(cgroups.text); rest.length > 0;) {
        struct span line = span_cut(&rest, '\n');
        span_cut(&line, ':');

        struct span controllers = span_cut(&line, ':');
        if (controllers.length == 0)
            read_with_ancestors(V2_MOUNT, line, read_v2, &headroom);
        else if (lists_memory(controllers))
            read_with_ancestors(V1_MOUNT, line, read_v1, &headroom);
    }
    return headroom.memory == NO_LIMIT
               ? NO_LIMIT
               : min_u64(headroom.memory + free_swap, headroom.memory_and_swap);
}

struct free_memory free_memory(void)
{
    struct small_file host = read_small_file("/proc", "meminfo");
    uint64_t available_kib = field(&host, "memavailable", NO_LIMIT);
    uint64_t swap = field(&host, "swapfree", 0) * 1024;

    return (struct free_memory){
        .on_host = available_kib == NO_LIMIT ? NO_LIMIT : available_kib * 1024 + swap,
        .in_cgroup = free_in_cgroup(swap),
    };
}
