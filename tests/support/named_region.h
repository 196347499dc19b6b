/* Helpers that use a named region the way separate programs would. */
#pragma once

#include "support/criterion_helpers.h"
#include "support/race.h"

#define POLICY "[policy p]\nlimit = 3/d\nkeys = 100\n"

struct text {
    char text[512];
};

/* Policy text for the region at `path`. */
struct text region_text(const char *path, const char *rest);

/* Opens the region, checks "key" in policy p, and closes it. Returns the result or error code. */
int open_and_check(const char *text);

/* The same as a racer. Returns 1 if admitted. */
racer open_and_check_racer;

/* Creates a region of POLICY in which "key" has used its whole limit, and returns its path. */
const char *exhausted_region(void);

/* Expects the open to fail with this code and message, and to leave the file unchanged. */
void expect_refused(const char *path, const char *rest, int code, const char *message);

/* The space that the file occupies on its file system. */
uint64_t allocated_bytes(const char *path);

void overwrite(const char *path, size_t offset, const void *bytes, size_t length);
int destroy(const char *path);
int files_in_scratch(void);
