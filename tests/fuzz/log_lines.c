/* Fuzzes the access log parsers: every field lies inside its line, timestamps round-trip, and a
 * path that `suggest` would write has only harmless bytes. If the input starts with "=", the rest
 * of its first line is the value of --log-format.
 */
#include <ctype.h>

#include "fuzz.h"
#include "replay/log_response.h"
#include "suggest/path.h"

static struct line_reader lines;
static struct log_parser detecting, told;

static bool lies_in(ratemap_text text, const char *start, size_t length)
{
    return text.length == 0 || (text.start >= start && text.start + text.length <= start + length);
}

static bool lies_in_line(ratemap_text text)
{
    return lies_in(text, lines.text, lines.length);
}

static bool lies_in_entry(ratemap_text text, const struct log_entry *entry)
{
    return lies_in_line(text) || lies_in(text, entry->joined, entry->joined_length);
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

static void check_header(struct log_entry *entry, const char *name)
{
    const struct logged_header *header;

    for (size_t cursor = 0; (header = log_entry_next_header(entry, name, &cursor));)
        REQUIRE(header->value.length > 0 && lies_in_entry(header->value, entry));
}

static void check_response(const struct log_parser *parser)
{
    struct logged_response response = log_response_read(parser);
    int64_t time_ns = parser->entry.time_ns;

    REQUIRE(response.status >= NO_STATUS && response.status < 600);
    REQUIRE(response.duration_ns >= NO_DURATION);
    REQUIRE(response.start_ns >= 0 && response.start_ns <= time_ns && time_ns <= response.end_ns);
    REQUIRE(lies_in_line(log_response_header(&response, "x-cost")));
}

static void check_path(ratemap_text target)
{
    struct path path;

    path_read(&path, target);
    REQUIRE(strlen(path.text) == path.ends[path.segment_count]);
    for (size_t i = 0; i < path.segment_count; i++) {
        ratemap_text segment = path_segment(&path, i);
        bool is_id = strncmp(segment.start, ID_SEGMENT, segment.length) == 0;

        for (size_t at = 0; !is_id && at < segment.length; at++)
            REQUIRE(isalnum((unsigned char)segment.start[at]) ||
                    strchr("._~-%", segment.start[at]));
    }
}

static void check_line(struct log_parser *parser)
{
    struct log_entry *entry = &parser->entry;

    log_parser_read_comment(parser, lines.text);
    if (log_parser_read(parser, &lines))
        return;
    REQUIRE(lies_in_line(entry->peer) && lies_in_line(entry->method));
    REQUIRE(lies_in_entry(entry->target, entry));
    check_time(entry->time_ns);
    check_header(entry, "x-forwarded-for");
    check_header(entry, "user?agent");
    check_header(entry, "cookie");
    check_header(entry, "host");
    check_response(parser);
    check_path(entry->target);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool is_ready;
    struct log_parser *parser = &detecting;

    is_ready = is_ready || !log_parser_init(&detecting, NULL);
    line_reader_init(&lines, rewound(scratch_file_with(data, size)));
    if (size > 0 && data[0] == '=' && line_reader_next(&lines))
        parser = log_parser_init(&told, lines.text + 1) ? NULL : &told;
    if (parser)
        log_parser_start_file(parser);
    while (parser && line_reader_next(&lines))
        check_line(parser);
    line_reader_close(&lines);
    return 0;
}
