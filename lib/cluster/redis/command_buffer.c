#include "cluster/redis/command_buffer.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/append.h"

/* So that the password, which comes first, is never left behind by realloc. */
#define FIRST_CAPACITY 16384

#define DIGITS_MAX 20 /* with a sign */
#define HEADER_MAX (1 + DIGITS_MAX + 2)

static bool make_room(struct commands *commands, size_t more)
{
    if (more <= commands->capacity - commands->end)
        return true;

    size_t capacity = 2 * commands->capacity + more + FIRST_CAPACITY;
    char *grown = realloc(commands->bytes, capacity);
    if (!grown) {
        commands->is_spoilt = true;
        return false;
    }
    commands->bytes = grown;
    commands->capacity = capacity;
    return true;
}

static struct span decimal(char room[DIGITS_MAX], int64_t number)
{
    char *end = number < 0 ? put_decimal(put_text(room, "-"), -(uint64_t)number)
                           : put_decimal(room, (uint64_t)number);
    return (struct span){room, (size_t)(end - room)};
}

static void put_line(struct commands *commands, struct span text)
{
    memcpy(commands->bytes + commands->end, text.start, text.length);
    commands->end += text.length;
    commands->bytes[commands->end++] = '\r';
    commands->bytes[commands->end++] = '\n';
}

static void put_header(struct commands *commands, char kind, size_t count)
{
    char room[DIGITS_MAX];

    commands->bytes[commands->end++] = kind;
    put_line(commands, decimal(room, (int64_t)count));
}

void commands_begin(struct commands *commands, size_t count)
{
    if (make_room(commands, HEADER_MAX))
        put_header(commands, '*', count);
}

void commands_word(struct commands *commands, struct span word)
{
    if (!make_room(commands, HEADER_MAX + word.length + 2))
        return;
    put_header(commands, '$', word.length);
    put_line(commands, word);
}

void commands_number(struct commands *commands, int64_t number)
{
    char room[DIGITS_MAX];

    commands_word(commands, decimal(room, number));
}

void commands_add(struct commands *commands, const char *first, ...)
{
    size_t count = 1;
    va_list words;

    va_start(words, first);
    while (va_arg(words, const char *))
        count++;
    va_end(words);

    commands_begin(commands, count);
    va_start(words, first);
    for (const char *word = first; word; word = va_arg(words, const char *))
        commands_word(commands, span_of(word));
    va_end(words);
}

void commands_consume(struct commands *commands, size_t count)
{
    commands->start += count;

    /* Moving only the smaller part keeps the cost of a long backlog linear. */
    size_t left = commands_length(commands);
    if (left <= commands->start) {
        memmove(commands->bytes, commands->bytes + commands->start, left);
        commands->start = 0;
        commands->end = left;
    }
}

void commands_free(struct commands *commands)
{
    if (commands->bytes)
        explicit_bzero(commands->bytes, FIRST_CAPACITY);
    free(commands->bytes);
    *commands = (struct commands){0};
}
