/* Fuzzes the line reader and the event parser: no line contains a line break, and every parsed
 * event is valid.
 */
#include <float.h>

#include "fuzz.h"
#include "replay/event_line.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct line_reader lines;
    struct event event;

    line_reader_init(&lines, rewound(scratch_file_with(data, size)));
    while (line_reader_next(&lines)) {
        REQUIRE(lines.number <= size || lines.input.compression == COMPRESSION_GZIP);
        REQUIRE(lines.text[lines.length] == '\0');
        REQUIRE(!memchr(lines.text, '\n', lines.length) && !memchr(lines.text, '\r', lines.length));
        if (event_parse(&lines, &event) || !event.policy)
            continue;
        REQUIRE(event.time_ns >= 0 && event.cost >= 0 && event.cost <= DBL_MAX);
        REQUIRE(*event.policy && *event.key && !strpbrk(event.key, " \t"));
    }
    line_reader_close(&lines);
    return 0;
}
