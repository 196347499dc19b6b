/* Commands that wait to be written. Each word carries its length, so any bytes are safe in it.
 * hiredis would allocate twice for each command. */
#pragma once

#include <stdint.h>

#include "base/span.h"

struct command_buffer {
    char *bytes;
    size_t start, end, capacity;
    bool is_incomplete; /* memory ran out, and something is missing */
};

/* A whole command, of words that end with NULL. */
__attribute__((sentinel)) void command_add(struct command_buffer *commands, const char *first, ...);

/* Or one in parts: `count` words and numbers must follow. */
void command_begin(struct command_buffer *commands, size_t count);
void command_add_string(struct command_buffer *commands, struct span word);
void command_add_number(struct command_buffer *commands, int64_t number);

/* Drops bytes that have been written. */
void command_buffer_consume(struct command_buffer *commands, size_t count);

void command_buffer_free(struct command_buffer *commands);

static inline size_t command_buffer_length(const struct command_buffer *commands)
{
    return commands->end - commands->start;
}
