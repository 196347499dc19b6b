/* The lines and fields of a list of keys or networks, as people and spreadsheets save it. */
#pragma once

#include "base/span.h"

/* Removes and returns a line, which ends with LF, CRLF or CR. The second also trims it. */
struct span list_take_raw_line(struct span *rest);
struct span list_take_line(struct span *rest);

/* Takes text in quotes, or up to one of `ends`, and then the separators that follow. A
 * spreadsheet's CSV has a comma or a semicolon there, but "a ; b" has a comment. */
struct span list_take_field(struct span *line, const char *ends);

/* Whether it has only separators and a comment. */
bool list_is_blank(struct span line);
