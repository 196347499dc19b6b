/* An output buffer of RESP commands. It replaces hiredis's formatter, which allocates twice per
 * command. Arguments are length-prefixed, so they may contain any bytes. */
#pragma once

#include <stdint.h>

#include "base/span.h"

struct command_buffer {
    char *bytes;
    size_t start, end, capacity;
    bool is_incomplete; /* an allocation failed, so some bytes are missing */
};

/* Appends a whole command. The argument list ends with NULL. */
__attribute__((sentinel)) void command_add(struct command_buffer *commands, const char *first, ...);

/* Appends a command in parts. Exactly `count` strings and numbers must follow. */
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
