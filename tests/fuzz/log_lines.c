/* Fuzzes the access log parsers: every field lies inside its line, and timestamps round-trip. */
#include "fuzz.h"
#include "replay/log_entry.h"
#include "replay/timestamp.h"

static struct line_reader lines;
static struct log_entry entry;

static bool lies_in(ratemap_text text, const char *start, size_t length)
{
    return text.length == 0 || (text.start >= start && text.start + text.length <= start + length);
}

static bool lies_in_line(ratemap_text text)
{
    return lies_in(text, lines.text, lines.length);
}

static void check_time(int64_t ns)
{
    struct number_text shown = timestamp_format(ns, TIMESTAMP_FULL);
    int64_t again;

    REQUIRE(ns >= 0);
    if (strcmp(shown.text, "2262") < 0)
        REQUIRE(timestamp_parse((ratemap_text){shown.text, strlen(shown.text)}, &again) &&
                again == ns - ns % NS_PER_SECOND);
}

static void check_header(const char *name)
{
    ratemap_text value;

    for (size_t cursor = 0; log_entry_next_header(&entry, name, &cursor, &value);)
        REQUIRE(value.length > 0 && lies_in_line(value));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    line_reader_init(&lines, rewound(scratch_file_with(data, size)));
    while (line_reader_next(&lines)) {
        if (log_entry_parse(&lines, &entry))
            continue;
        REQUIRE(lies_in_line(entry.peer) && lies_in_line(entry.method));
        REQUIRE(lies_in_line(entry.target) ||
                lies_in(entry.target, entry.joined, sizeof entry.joined));
        check_time(entry.time_ns);
        check_header("x-forwarded-for");
        check_header("user-agent");
    }
    line_reader_close(&lines);
    return 0;
}
