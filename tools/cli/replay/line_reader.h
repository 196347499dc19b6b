/* Reading a text file line by line, in bounded memory. Lines may end with LF, CRLF or CR, and the
 * file may be UTF-8 with or without a byte-order mark, or UTF-16 with one. It may be gzipped.
 */
#pragma once

#include "replay/gzip_input.h"

#define LINE_BYTES_MAX 65536
#define LINE_TOO_LONG  "the line is longer than 65536 bytes"
#define LINE_HAS_NUL   "the line contains a NUL byte; expected plain text"

/* So many bytes from a line's NUL on can be read, which lets a scanner load many at once. */
#define LINE_PADDING 16

#define LINES_CHUNK_BYTES ((size_t)192 * 1024)

enum encoding { ENCODING_UNKNOWN, ENCODING_BYTES, ENCODING_UTF16_LE, ENCODING_UTF16_BE };

struct lines {
    char *text; /* NUL-terminated, and the caller's to change until the next line */
    size_t length;
    uint64_t number;
    bool is_cut; /* the line was longer than LINE_BYTES_MAX */

    enum encoding encoding;
    bool after_cr;
    bool has_ended;
    int half_unit; /* the first byte of a UTF-16 unit; or -1 */
    char *rest, *end;
    char *next_lf, *next_cr; /* at `end` if there is none; not yet looked for if before `rest` */

    struct input input;
    char buffer[1 + LINE_BYTES_MAX + LINES_CHUNK_BYTES + LINE_PADDING];
};

void lines_start(struct lines *lines, int fd);

/* False at the end of the file, or on an error that `input.fault` then names. */
bool lines_next(struct lines *lines);

/* Text pasted from a web page or a chat has no-break spaces between its fields. */
void lines_plain_spaces(struct lines *lines);

void lines_end(struct lines *lines);
