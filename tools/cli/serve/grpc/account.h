/* Counts the memory of each connection, including what nghttp2 allocates for it. */
#pragma once

#include <nghttp2/nghttp2.h>

struct account {
    size_t bytes;
    size_t *total; /* of all the worker's connections */
};

/* Like realloc and free. `size` is not 0. */
void *account_resize(struct account *account, void *memory, size_t size);
void account_free(struct account *account, void *memory);

/* Start and stop counting memory that other code allocates and frees. Adopting returns it. */
void *account_adopt(struct account *account, void *memory);
void account_disown(struct account *account, void *memory);

nghttp2_mem account_allocator(struct account *account);
