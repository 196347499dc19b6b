/* Fuzzes the lines in which Redis returns other hosts' records. Whatever is accepted can be merged
 * and used, and is sent on as a line that is accepted again. */
#include "cluster/syncer/record_merge.h"
#include "fuzz.h"

#define POLICIES                                                                                   \
    "[ratemap]\nmax_records = 16\nmax_auto_bans = 2\n[redis]\nurl = unix:///nowhere\nhosts = 2\n"  \
    "[policy a]\nlimit = 5/s\nkeys = 1\nscope = cluster\n"                                         \
    "[policy b]\nlimit = 5/month\nban = 1m, 1h\nkeys = 1\nscope = cluster\n"                       \
    "[policy c]\nalgorithm = sliding-log\nlimit = 5/m\nkeys = 1\nscope = cluster\nlease = off\n"

static void use_record(const ratemap_record *record, void *context)
{
    (void)context;
    REQUIRE(record->key.length > 0 && record->reason);
    REQUIRE(!record->limit || is_printable(record->limit, strlen(record->limit)));
    if (record->policy)
        REQUIRE(ratemap_peek(record->policy, record->key.start, record->key.length, 1, NULL) >= 0);
    else
        REQUIRE(is_printable(record->key.start, record->key.length));
}

/* Opening a region for each input would take most of the time. */
static void remove_records(const struct record_table *table)
{
    struct record_data data;
    struct record_ref ref;

    for (uint64_t at = 0; record_next(table, &at, &ref, &data);)
        record_remove(&ref, &data);
}

static struct record_codec codec_of(const struct merger *merger, int64_t skew_ns)
{
    const struct region_view *region_view = merger->locked.region_view;

    return (struct record_codec){region_view, records_now(region_view), skew_ns};
}

static void encode_again(struct record_codec codec, const struct draft *draft)
{
    char *line = malloc(RECORD_LINE_BYTES);
    struct remote_record again;

    REQUIRE(line);

    char *end = record_encode(&codec, (struct pair){0, draft->state}, &draft->data, line);
    REQUIRE(is_printable(line, (size_t)(end - line)));
    REQUIRE(record_decode(&codec, (struct span){line, (size_t)(end - line)}, &again));
    REQUIRE(again.draft.fingerprint == draft->fingerprint &&
            again.draft.data.version == draft->data.version);
    free(line);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static ratemap *map;
    int64_t skew_ns = ((int64_t)(size % 3) - 1) * (int64_t)NS_PER_DAY;
    struct merger merger = {0};

    map = map ? map : ratemap_open_text(POLICIES, NULL);
    REQUIRE(map_lock(map, 0, &merger.locked, &merger.error));
    for (struct span lines = {(const char *)data, size}; lines.length > 0;) {
        struct record_codec codec = codec_of(&merger, skew_ns);
        struct remote_record record;

        if (!record_decode(&codec, span_cut(&lines, '\n'), &record))
            continue;
        REQUIRE(record_merge(&merger, &record) || merger.error.code == RATEMAP_ERR_FULL);
        encode_again(codec_of(&merger, skew_ns), &record.draft);
    }
    REQUIRE(ratemap_record_list(map, NULL, use_record, NULL) >= 0);
    remove_records(&merger.locked.region_view->records.current);
    map_unlock(&merger.locked);
    return 0;
}
