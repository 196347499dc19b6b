/* A file of events, in any encoding, gives single lines; and each event is one that can be run. */
#include <float.h>

#include "event.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct lines lines;
    struct event event;

    memset(&lines, 0, offsetof(struct lines, text));
    lines.file = fopen(file_of(data, size).path, "re");
    PROMISE(lines.file);
    while (lines_next(&lines)) {
        PROMISE(lines.number <= size && lines.text[lines.length] == '\0');
        PROMISE(!memchr(lines.text, '\n', lines.length) && !memchr(lines.text, '\r', lines.length));
        if (event_parse(&lines, &event) || !event.policy)
            continue;
        PROMISE(event.time_ns >= 0 && event.cost >= 0 && event.cost <= DBL_MAX);
        PROMISE(*event.policy && *event.key && !strpbrk(event.key, " \t"));
    }
    fclose(lines.file);
    return 0;
}
