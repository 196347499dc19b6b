#include "cluster/redis/command_buffer.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/append.h"

/* Large enough that realloc never leaves a copy of the password, which is the first command. */
#define INITIAL_CAPACITY 16384

#define DIGITS_MAX 20 /* with a sign */
#define HEADER_MAX (1 + DIGITS_MAX + 2)

static bool reserve(struct command_buffer *commands, size_t more)
{
    if (more <= commands->capacity - commands->end)
        return true;

    size_t capacity = 2 * commands->capacity + more + INITIAL_CAPACITY;
    char *grown = realloc(commands->bytes, capacity);
    if (!grown) {
        commands->is_incomplete = true;
        return false;
    }
    commands->bytes = grown;
    commands->capacity = capacity;
    return true;
}

static struct span decimal(char digits[DIGITS_MAX], int64_t number)
{
    char *end = number < 0 ? put_decimal(put_text(digits, "-"), -(uint64_t)number)
                           : put_decimal(digits, (uint64_t)number);
    return (struct span){digits, (size_t)(end - digits)};
}

static void put_line(struct command_buffer *commands, struct span text)
{
    memcpy(commands->bytes + commands->end, text.start, text.length);
    commands->end += text.length;
    commands->bytes[commands->end++] = '\r';
    commands->bytes[commands->end++] = '\n';
}

static void put_header(struct command_buffer *commands, char kind, size_t count)
{
    char digits[DIGITS_MAX];

    commands->bytes[commands->end++] = kind;
    put_line(commands, decimal(digits, (int64_t)count));
}

void command_begin(struct command_buffer *commands, size_t count)
{
    if (reserve(commands, HEADER_MAX))
        put_header(commands, '*', count);
}

void command_add_string(struct command_buffer *commands, struct span word)
{
    if (!reserve(commands, HEADER_MAX + word.length + 2))
        return;
    put_header(commands, '$', word.length);
    put_line(commands, word);
}

void command_add_number(struct command_buffer *commands, int64_t number)
{
    char digits[DIGITS_MAX];

    command_add_string(commands, decimal(digits, number));
}

void command_add(struct command_buffer *commands, const char *first, ...)
{
    size_t count = 1;
    va_list words;

    va_start(words, first);
    while (va_arg(words, const char *))
        count++;
    va_end(words);

    command_begin(commands, count);
    va_start(words, first);
    for (const char *word = first; word; word = va_arg(words, const char *))
        command_add_string(commands, span_of(word));
    va_end(words);
}

void command_buffer_consume(struct command_buffer *commands, size_t count)
{
    commands->start += count;

    /* Compact only when at least half is consumed, so that a long backlog costs linear time. */
    size_t left = command_buffer_length(commands);
    if (left <= commands->start) {
        memmove(commands->bytes, commands->bytes + commands->start, left);
        commands->start = 0;
        commands->end = left;
    }
}

void command_buffer_free(struct command_buffer *commands)
{
    if (commands->bytes)
        explicit_bzero(commands->bytes, INITIAL_CAPACITY);
    free(commands->bytes);
    *commands = (struct command_buffer){0};
}
