/* Reads the input files. Events are checked at once; log requests are stored for the simulation. */
#pragma once

#include "replay/log_parser.h"
#include "replay/traffic.h"

enum input_kind { INPUT_UNKNOWN, INPUT_EVENTS, INPUT_LOG };

/* Set the first four fields, and `policies` if `has_fixed_policies`; or set only `take_request` and
 * its context. Zero the rest, and then initialize `parser`. */
struct loader {
    ratemap *map;
    bool has_fixed_policies;
    bool prints_decisions;
    bool requires_log;
    struct policy_list policies;

    /* Gets each request in place of `traffic`. There are then no events. */
    void (*take_request)(void *context, struct log_parser *parser);
    void *context;

    enum input_kind kind; /* of all the files so far */
    uint64_t log_requests, skipped;
    struct counts events;
    struct traffic traffic;

    const char *file_name;
    enum input_kind file_kind;                   /* determined by the file's first valid line */
    uint64_t unread_requests, first_unread_line; /* in this file */
    uint64_t bytes_before, total_bytes;
    uint64_t line_count;
    struct log_parser parser;
    struct line_reader line;
};

/* "-" means standard input. Prints any error, and the first few skipped lines. */
bool loader_read_files(struct loader *loader, char *const *paths, size_t count);
