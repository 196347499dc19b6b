/* Assertions and helpers that exit on failure, so that they need no test framework. */
#pragma once

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : errx(EXIT_FAILURE, "%s:%d: requirement failed: %s", __FILE__, __LINE__, #condition))

/* Zeroed memory that forked children share. */
static inline void *shared_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    REQUIRE(memory != MAP_FAILED);
    return memory;
}

/* Waits for a child, and requires that it exited with 0. */
static inline void must_finish(pid_t child)
{
    int status;

    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status))
        errx(EXIT_FAILURE, "a child ended with: %s", strsignal(WTERMSIG(status)));
    REQUIRE(WEXITSTATUS(status) == EXIT_SUCCESS);
}
