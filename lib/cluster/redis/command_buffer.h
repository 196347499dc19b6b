/* Commands that wait to be written. Each word carries its length, so any bytes are safe in it.
 * hiredis would allocate twice for each command. */
#pragma once

#include <stdint.h>

#include "base/span.h"

struct commands {
    char *bytes;
    size_t start, end, capacity;
    bool is_spoilt; /* memory ran out, and something is missing */
};

/* A whole command, of words that end with NULL. */
__attribute__((sentinel)) void commands_add(struct commands *commands, const char *first, ...);

/* Or one in parts: `count` words and numbers must follow. */
void commands_begin(struct commands *commands, size_t count);
void commands_word(struct commands *commands, struct span word);
void commands_number(struct commands *commands, int64_t number);

/* Drops bytes that have been written. */
void commands_consume(struct commands *commands, size_t count);

void commands_free(struct commands *commands);

static inline size_t commands_length(const struct commands *commands)
{
    return commands->end - commands->start;
}
