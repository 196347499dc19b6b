/* What the tests that run without Criterion share. */
#pragma once

#include <err.h>
#include <ratemap.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "support/random.h"
#include "support/settings.h"

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : errx(EXIT_FAILURE, "%s:%d: not so: %s", __FILE__, __LINE__, #condition))

struct policies_text {
    char text[2048];
};

/* A policy for each row of `algorithms`, in that order. */
struct policies_text every_algorithm(const char *region, int count, const char *period, int keys);

/* So long that nothing expires in a test, and such that no clock-aligned window ends in one. */
const char *endless_period(void);

ratemap *must_open(const char *text);
void must_apply(ratemap *map, const char *text);
void must_verify(ratemap *map);

/* What a key has used, to the nearest whole. */
int used_by(ratemap_policy *policy, uint64_t key);

/* Zeroed memory that forked children share. */
void *must_share(size_t bytes);

/* Waits for a child, and requires that it ended well. */
static inline void must_finish(pid_t child)
{
    int status;

    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status))
        errx(EXIT_FAILURE, "a child ended with: %s", strsignal(WTERMSIG(status)));
    REQUIRE(WEXITSTATUS(status) == EXIT_SUCCESS);
}

/* The program's one optional argument, or `usual`. */
int count_argument(int argc, char **argv, int usual);
