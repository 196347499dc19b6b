#include "replay/alloc.h"

#include <stdlib.h>

#include "arguments.h"
#include "array.h"
#include "output.h"

static void *or_exit(void *memory)
{
    if (!memory) {
        print_error("out of memory; give a smaller part of the log");
        exit(EXIT_ERROR);
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return or_exit(calloc(count ? count : 1, size));
}

void *array_grow(void *items, size_t *capacity, size_t wanted, size_t size)
{
    return or_exit(array_try_reserve(items, capacity, wanted, size));
}
