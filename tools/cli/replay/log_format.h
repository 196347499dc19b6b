/* A log format: the fields of a line of text, and the separators between them.
 *
 * A format is built from nginx's syntax, in which each field is a $variable. Apache's syntax and
 * W3C headers are translated to it, and the known formats are written in it.
 */
#pragma once

#include "replay/log_entry.h"

#define FORMAT_BYTES_MAX  16384
#define FORMAT_FIELDS_MAX 256

/* What a field's value may look like. Checking it finds the end of a value that can contain its
 * separator, and rejects a line of another format. */
enum shape {
    SHAPE_NONE,    /* always empty: the field that holds a format's leading text */
    SHAPE_WORD,    /* up to the first separator, but "a, b" and "a : b" are one value */
    SHAPE_NUMBER,  /* also "-" */
    SHAPE_TAG,     /* a program's name: no blank or quote */
    SHAPE_ADDRESS, /* an IP address, or a Unix socket */
    SHAPE_CLIENT,  /* the same, a host name or "-" */
    SHAPE_SERVER,  /* a virtual host, which is not an address unless it has a port */
    SHAPE_TIME,
    SHAPE_PATH,
    SHAPE_REQUEST,
    SHAPE_CLEAR_REQUEST, /* a request line that cannot be some other field */
    SHAPE_USER,          /* any text that does not start with an address */
    SHAPE_TEXT,          /* any text without an unescaped quote */
    SHAPE_ANY,
};

/* Where a value ends. It follows from the shape and the separator. */
enum ending {
    ENDS_AT_WIDTH,
    ENDS_AT_BLANK,
    ENDS_AT_QUOTE, /* the first one that is not escaped */
    ENDS_AT_FIRST_SEPARATOR,
    ENDS_AT_ANY_SEPARATOR,
    ENDS_WITH_LINE,
};

enum escaping {
    ESCAPING_BACKSLASH, /* nginx, Apache and JSON */
    ESCAPING_NONE,
    ESCAPING_HASH,    /* HAProxy: #22 */
    ESCAPING_PERCENT, /* CloudFront: %22 */
    ESCAPING_PLUS,    /* IIS: + for a space in a header */
};

struct format_field {
    enum log_role role;
    enum shape shape;
    enum ending ending;
    unsigned rank;          /* of several fields with one role, the lowest is used */
    size_t width;           /* or 0 if it varies */
    bool starts_with_slash; /* the previous separator is the first byte of this path */
    bool has_is_args;       /* the value includes $is_args, and so any $args after that */
    bool is_start_time;     /* the time is that of the request's start, and not of its end */
    int64_t unit_ns;        /* of a duration */
    ratemap_text label;     /* as the user wrote it */
    ratemap_text name;      /* of a header, cookie or query parameter */
    ratemap_text separator; /* the text after the value */
};

/* It points into itself, so it cannot be copied. */
struct log_format {
    enum escaping escaping;
    bool has_loose_blanks; /* a space matches any run of blanks, and ends any value before it */
    bool omits_dash;       /* a missing value is empty, and not "-" */
    char error[256];       /* the first error in building it, or "" */

    uint16_t field_of[ROLE_COUNT]; /* the field that is used for each role, or 0 */
    size_t field_count, text_length;
    struct format_field fields[FORMAT_FIELDS_MAX];
    char text[2 * FORMAT_BYTES_MAX];
};

/* Building a format. An error is stored in `error`, and later calls may still be made. */
void format_start(struct log_format *format, enum escaping escaping, bool has_loose_blanks);
void format_add_separator(struct log_format *format, char byte);
void format_add_variable(struct log_format *format, ratemap_text variable, ratemap_text label);
void format_add_nginx(struct log_format *format, const char *text);
void format_add_apache(struct log_format *format, const char *text);

/* Adds a variable such as $http_NAME, given the `prefix` "http_". */
void format_add_named(struct log_format *format, const char *prefix, ratemap_text name,
                      ratemap_text label);

__attribute__((format(printf, 2, 3))) void format_fail(struct log_format *format,
                                                       const char *message, ...);

/* Makes the format ready for matching. */
void format_finish(struct log_format *format);

/* Returns false after any error, and also if the format has no time or no client. */
bool format_validate(struct log_format *format);

/* Each builds a whole format: from an nginx or Apache format as it is written in a configuration
 * file, and from the names after "#Fields:". */
bool format_from_config(struct log_format *format, const char *text);
bool format_from_w3c(struct log_format *format, const char *names);
