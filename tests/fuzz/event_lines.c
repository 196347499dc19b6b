/* A file of events, in any encoding, gives single lines; and each event is one that can be run. */
#include <float.h>

#include "fuzz.h"
#include "replay/event_line.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct lines lines;
    struct event event;

    lines_start(&lines, rewound(file_of(data, size)));
    while (lines_next(&lines)) {
        PROMISE(lines.number <= size || lines.input.packing == PACKING_GZIP);
        PROMISE(lines.text[lines.length] == '\0');
        PROMISE(!memchr(lines.text, '\n', lines.length) && !memchr(lines.text, '\r', lines.length));
        if (event_parse(&lines, &event) || !event.policy)
            continue;
        PROMISE(event.time_ns >= 0 && event.cost >= 0 && event.cost <= DBL_MAX);
        PROMISE(*event.policy && *event.key && !strpbrk(event.key, " \t"));
    }
    lines_end(&lines);
    return 0;
}
