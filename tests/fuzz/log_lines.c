/* Whatever is read from an access log lies within its line, and its time is the one that it spells.
 */
#include "fuzz.h"
#include "replay/log_entry.h"
#include "replay/timestamp.h"

static struct lines lines;
static struct entry entry;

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
    struct number_text shown = timestamp_format(ns, TIMESTAMP_WHOLE);
    int64_t again;

    PROMISE(ns >= 0);
    if (strcmp(shown.text, "2262") < 0)
        PROMISE(timestamp_parse((ratemap_text){shown.text, strlen(shown.text)}, &again) &&
                again == ns - ns % NS_PER_SECOND);
}

static void check_header(const char *name)
{
    ratemap_text value;

    for (size_t cursor = 0; entry_next_header(&entry, name, &cursor, &value);)
        PROMISE(value.length > 0 && lies_in_line(value));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    lines_start(&lines, rewound(file_of(data, size)));
    while (lines_next(&lines)) {
        if (entry_parse(&lines, &entry))
            continue;
        PROMISE(lies_in_line(entry.peer) && lies_in_line(entry.method));
        PROMISE(lies_in_line(entry.target) ||
                lies_in(entry.target, entry.joined, sizeof entry.joined));
        check_time(entry.time_ns);
        check_header("x-forwarded-for");
        check_header("user-agent");
    }
    lines_end(&lines);
    return 0;
}
