/* Makes each access a step, for a protocol that runs in ordinary memory, with no region. */
#include "concurrency/scheduler/scheduler.h"

void before_load(const shared_word *word)
{
    scheduler_await(READS, (uintptr_t)word, sizeof *word);
}

void before_write(const shared_word *word)
{
    scheduler_await(WRITES, (uintptr_t)word, sizeof *word);
}

void before_cas128(const shared_word *first, bool keeps_first)
{
    (void)keeps_first;
    scheduler_await(WRITES, (uintptr_t)first, 2 * sizeof *first);
}
