/* Going through the files. Events are run as they come; a log's requests are kept for the trial. */
#pragma once

#include "replay/traffic.h"

enum input_kind { INPUT_UNKNOWN, INPUT_EVENTS, INPUT_LOG };

/* Set the first four, with `policies` if they are fixed, and the rest to zero. */
struct reader {
    ratemap *map;
    bool has_fixed_policies;
    bool prints_decisions;
    bool wants_log;
    struct policy_list policies;

    enum input_kind kind; /* of all the files so far */
    uint64_t skipped;
    struct tally events;
    struct traffic traffic;

    const char *file_name;
    enum input_kind file_kind; /* that of its first readable line */
    uint64_t bytes_before, bytes_in_all;
    uint64_t line_count;
    struct entry entry;
    struct lines line;
};

/* "-" is standard input. Says why if it fails, and names the first lines that it skips. */
bool reader_read(struct reader *reader, char *const *paths, size_t count);
