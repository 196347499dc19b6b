#include "serve/grpc/account.h"

#include <malloc.h>
#include <stdlib.h>

static void add(struct account *account, ssize_t bytes)
{
    account->bytes += (size_t)bytes;
    *account->total += (size_t)bytes;
}

static ssize_t size_of(void *memory)
{
    return memory ? (ssize_t)malloc_usable_size(memory) : 0;
}

void *account_adopt(struct account *account, void *memory)
{
    add(account, size_of(memory));
    return memory;
}

void *account_resize(struct account *account, void *memory, size_t size)
{
    ssize_t before = size_of(memory);
    void *resized = account_adopt(account, realloc(memory, size));

    if (resized)
        add(account, -before);
    return resized;
}

void account_disown(struct account *account, void *memory)
{
    add(account, -size_of(memory));
}

void account_free(struct account *account, void *memory)
{
    account_disown(account, memory);
    free(memory);
}

static void *allocate(size_t size, void *account)
{
    return account_adopt(account, malloc(size));
}

static void *allocate_zeros(size_t count, size_t size, void *account)
{
    return account_adopt(account, calloc(count, size));
}

static void *resize(void *memory, size_t size, void *account)
{
    return account_resize(account, memory, size > 0 ? size : 1);
}

static void release(void *memory, void *account)
{
    account_free(account, memory);
}

nghttp2_mem account_allocator(struct account *account)
{
    return (nghttp2_mem){account, allocate, release, allocate_zeros, resize};
}
