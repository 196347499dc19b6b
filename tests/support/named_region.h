/* Using named regions as separate programs would. */
#pragma once

#include "support/race.h"
#include "support/support.h"

#define POLICY "[policy p]\nlimit = 3/d\nkeys = 100\n"

struct text {
    char text[512];
};

/* Policy text for the region at `path`. */
struct text named(const char *path, const char *rest);

/* Opens, checks one key of policy p, and closes. Returns the result, or the error's code. */
int visit(const char *text);

/* Returns 1 if admitted. */
racer visit_as_racer;

/* The path of a region of POLICY whose key has nothing left. */
const char *used_up_region(void);

/* The open must fail in this way, and leave the file as it was. */
void expect_refused(const char *path, const char *rest, int code, const char *message);

/* What the file takes of its file system. */
uint64_t allocated_bytes(const char *path);

void overwrite(const char *path, size_t offset, const void *bytes, size_t length);
int destroy(const char *path);
int files_in_scratch(void);
