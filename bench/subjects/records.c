/* Like a public blocklist, this one is mostly single addresses and /24s, with some of every other
 * length from 16 up. It is spread over the same space as the clients. */
#include "subjects/records.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runner/traffic.h"

uint32_t address_numbered(uint64_t number)
{
    uint64_t mixed = (number + 1) * UINT64_C(0x9e3779b97f4a7c15);

    return (uint32_t)((mixed ^ mixed >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

void print_network(FILE *file, uint64_t number)
{
    unsigned bits = number % 10 < 6 ? 32 : number % 10 < 9 ? 24 : 16 + (unsigned)(number / 10 % 16);
    uint32_t first = address_numbered(number) >> (32 - bits) << (32 - bits);

    fprintf(file, "%u.%u.%u.%u/%u\n", first >> 24, first >> 16 & 255, first >> 8 & 255, first & 255,
            bits);
}

static void print_override(FILE *file, uint64_t number)
{
    fprintf(file, "customer:%" PRIu64 " 1000/h\n", number);
}

static void import(ratemap *map, ratemap_record model, uint64_t count,
                   void (*print)(FILE *, uint64_t))
{
    FILE *file = tmpfile();
    ratemap_error error;
    char path[32];

    if (!file)
        err(EXIT_FAILURE, "tmpfile");
    for (uint64_t number = 0; number < count; number++)
        print(file, number);
    fflush(file);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    if (ratemap_record_import(map, &model, path, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    fclose(file);
}

void load_records(ratemap *map, const struct job *job)
{
    ratemap_record model = {sizeof model, .type = RATEMAP_RECORD_BAN};

    if (job->records == 0)
        return;
    import(map, model, job->records, print_network);
    model.type = RATEMAP_RECORD_OVERRIDE;
    model.policy = ratemap_find(map, "bench");
    import(map, model, job->records, print_override);
}

void load_own_records(ratemap *map, const struct job *job)
{
    bool is_ban = strcmp(job->own_record, "ban") == 0;
    ratemap_error error;

    for (uint64_t number = 0; job->own_record[0] && number < job->keys; number++) {
        struct key key = key_numbered(number);
        ratemap_record record = {
            sizeof record, is_ban ? RATEMAP_RECORD_BAN : RATEMAP_RECORD_OVERRIDE,
            .policy = ratemap_find(map, "bench"), .key = {key.bytes, KEY_BYTES},
            .limit = is_ban ? NULL : job->own_record};
        if (ratemap_record_set(map, &record, &error) != RATEMAP_OK)
            errx(EXIT_FAILURE, "%s", error.message);
    }
}
