/* The conventional design: token buckets in a shared hash table, behind one mutex.
 *
 * It is as cheap as possible. Hashing and the clock read are outside the lock, the mutex is not
 * robust, and keys have a fixed size and are never removed.
 */
#define XXH_INLINE_ALL
#include <pthread.h>
#include <string.h>
#include <xxhash.h>

#include "runner/support.h"
#include "runner/timer.h"
#include "subjects/built_in.h"

struct entry {
    struct key key; /* starts with 0 if the entry is free */
    int64_t full_at_ns;
};

static struct {
    pthread_mutex_t mutex;
    struct entry entries[];
} * table;

static uint64_t index_mask;
static int64_t interval_ns, time_to_fill_ns;

static void open_table(const struct job *job)
{
    pthread_mutexattr_t between_processes;
    uint64_t entries = 1024;

    while (entries < 2 * job_total_keys(job))
        entries *= 2;
    index_mask = entries - 1;
    interval_ns = (int64_t)job->interval_us * 1000;
    time_to_fill_ns = interval_ns * (int64_t)job->burst;

    size_t bytes = sizeof *table + entries * sizeof *table->entries;
    require_memory(bytes);
    table = allocate_shared_huge(bytes);
    pthread_mutexattr_init(&between_processes);
    pthread_mutexattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&table->mutex, &between_processes);
}

static struct entry *find_or_add(const struct key *key, uint64_t hash)
{
    for (;; hash++) {
        struct entry *entry = &table->entries[hash & index_mask];
        if (entry->key.bytes[0] == 0)
            entry->key = *key;
        if (memcmp(&entry->key, key, KEY_BYTES) == 0)
            return entry;
    }
}

static bool take_token(struct entry *entry, int64_t now_ns)
{
    int64_t full_at_ns = (entry->full_at_ns > now_ns ? entry->full_at_ns : now_ns) + interval_ns;

    if (full_at_ns - now_ns > time_to_fill_ns)
        return false;
    entry->full_at_ns = full_at_ns;
    return true;
}

static size_t check(const struct key *keys, size_t count)
{
    size_t admitted = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t hash = XXH3_64bits(&keys[i], KEY_BYTES);
        int64_t now_ns = monotonic_ns();

        pthread_mutex_lock(&table->mutex);
        admitted += take_token(find_or_add(&keys[i], hash), now_ns);
        pthread_mutex_unlock(&table->mutex);
    }
    return admitted;
}

static const struct usage usages[] = {{"verdict", .check = check}, {0}};

const struct subject mutex_subject = {"mutex", usages, .open = open_table};
