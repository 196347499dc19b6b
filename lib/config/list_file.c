#include "config/list_file.h"

struct span list_take_raw_line(struct span *rest)
{
    struct span line = span_head(*rest, span_find_any(*rest, "\r\n"));

    *rest = span_tail(*rest, line.length);
    if (rest->length >= 2 && memcmp(rest->start, "\r\n", 2) == 0)
        *rest = span_tail(*rest, 1);
    *rest = span_tail(*rest, rest->length > 0);
    return line;
}

struct span list_take_line(struct span *rest)
{
    return span_trim(list_take_raw_line(rest));
}

struct span list_take_field(struct span *line, const char *ends)
{
    bool is_quoted = line->length > 0 && byte_is_one_of(line->start[0], "\"'") &&
                     span_find(span_tail(*line, 1), line->start[0]) + 1 < line->length;
    struct span field = span_head(*line, span_find_any(*line, ends));

    if (is_quoted) {
        *line = span_tail(*line, 1);
        field = span_cut(line, field.start[0]);
    } else {
        *line = span_tail(*line, field.length);
        field = span_trim(field);
    }
    while (line->length > 0 && byte_is_one_of(line->start[0], ",;"))
        *line = span_tail(*line, 1);
    *line = span_trim(*line);
    if (line->length > 0 && line->start[0] == ',')
        *line = span_trim(span_tail(*line, 1));
    return field;
}

bool list_is_blank(struct span line)
{
    while (line.length > 0 && byte_is_one_of(line.start[0], ", \t"))
        line = span_tail(line, 1);
    return line.length == 0 || byte_is_one_of(line.start[0], "#;");
}
