/* Corrupts random parts of a region that is in use, and then makes every kind of call on it. Any
 * result or error passes; a crash or a hang fails. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/interrupted_apply.h"
#include "support/records.h"
#include "support/standalone.h"

#define KEYS 20

struct tally {
    int answers;
    int errors;
    int found_damaged;
};

static struct tally *tally;
static char path[64], snapshot_path[80];

static void record_status(int status)
{
    REQUIRE(status >= RATEMAP_ERR_SPLIT || status == RATEMAP_ERR_FULL);
    ++*(status < 0 ? &tally->errors : &tally->answers);
}

static struct policies_text version(uint64_t *seed)
{
    char region[200];

    snprintf(region, sizeof region,
             "%s\nmax_records = 24\nmax_auto_bans = 4\ndenial_log = 8\nmax_owned_permits = 4",
             path);

    struct policies_text all = every_algorithm(region, 1 + (int)random_below(seed, 5),
                                               random_below(seed, 2) ? "1ms" : "1h", 1);
    size_t used = strlen(all.text);
    snprintf(all.text + used, sizeof all.text - used,
             "[policy banning]\nlimit = 2/month\nkeys = 1\nban = 1ms, 1h\n"
             "[policy pool]\nalgorithm = fair-share\nlimit = %d\nmax_wait = 1ms\nmax_waiters = 4\n"
             "[policy rate]\nalgorithm = fair-share\nlimit = %d/s\nkeys = 1\n",
             20 + (int)random_below(seed, 5), 10 + (int)random_below(seed, 5));
    return all;
}

static void ignore_record(const ratemap_record *record, void *unused)
{
    (void)record, (void)unused;
}

static void ignore_denial(const ratemap_denial *denial, void *unused)
{
    (void)denial, (void)unused;
}

/* An override's limit may not suit the policy, which is one more error. */
static void change_record(ratemap_policy *policy, uint64_t *seed)
{
    static const char *const limits[] = {"9/1ms", "9/1h", "9", "unlimited"};
    uint64_t key = random_below(seed, 4);
    ratemap_record_type type = (ratemap_record_type)(1 + random_below(seed, RATEMAP_RECORD_BAN));
    ratemap_record record = {
        sizeof record,
        type,
        .policy = policy,
        .key = {(const char *)&key, sizeof key},
        .limit = type == RATEMAP_RECORD_OVERRIDE ? limits[random_below(seed, 4)] : NULL,
        .amount = type == RATEMAP_RECORD_CREDIT};

    record_status((random_below(seed, 4) ? ratemap_record_set
                                         : ratemap_record_clear)(policy->map, &record, NULL));
}

static void use_records(ratemap *map)
{
    static ratemap_match match;
    ratemap_http_request request = {sizeof request, .target = text_of("/"),
                                    .peer_text = text_of("192.0.2.7")};

    record_status(ratemap_record_set(map, RECORD(RATEMAP_RECORD_BAN, NULL, "192.0.2.0/24"), NULL));
    if (ratemap_route_match(map, &request, &match) == RATEMAP_OK)
        record_status(ratemap_route_check(&match, NULL, NULL));
    record_status(ratemap_record_list(map, NULL, ignore_record, NULL));
    record_status(ratemap_denial_list(map, NULL, ignore_denial, NULL));
    record_status(ratemap_save(map, snapshot_path, NULL));
    unlink(snapshot_path);
}

static void use_key(ratemap_policy *policy, uint64_t *seed)
{
    static __typeof__(ratemap_check) *const calls[] = {ratemap_check, ratemap_check, ratemap_peek,
                                                       ratemap_charge, ratemap_refund};
    uint64_t key = random_below(seed, KEYS);
    double cost = (double)random_below(seed, 4);
    ratemap_request both[] = {
        {policy, &key, sizeof key, cost, RATEMAP_AT, ratemap_now(policy->map), {0}},
        {policy, "other", 5, 1, RATEMAP_OWNED, 0, {0}}};
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    ratemap_decision decision;
    uint64_t choice = random_below(seed, COUNT_OF(calls) + 1);

    record_status(choice < COUNT_OF(calls)
                      ? calls[choice](policy, &key, sizeof key, cost, &decision)
                      : ratemap_check_all(both, 2, &decision, NULL));
    ratemap_headers(&decision, headers, COUNT_OF(headers));
    if (random_below(seed, 4) == 0)
        record_status((key % 2 ? ratemap_release : ratemap_renew)(policy, decision.permit));
    if (random_below(seed, 16) == 0)
        record_status(ratemap_reset(policy, &key, sizeof key));
}

static void use(ratemap *map, uint64_t *seed)
{
    ratemap_policy *policy;

    for (size_t i = 0; (policy = ratemap_policy_at(map, i)); i++) {
        ratemap_stats stats = {.size = sizeof stats};
        ratemap_denied_key denied[RATEMAP_DENIED_KEYS_MAX];

        for (int change = 0; change < 3; change++)
            change_record(policy, seed);
        for (int call = 0; call < 2 * KEYS; call++)
            use_key(policy, seed);
        record_status(ratemap_policy_stats(policy, &stats));
        record_status(ratemap_denied_keys(policy, denied, COUNT_OF(denied)));
        record_status(ratemap_heaviest_keys(policy, &(ratemap_heaviest_key){0}, 1));
    }
    use_records(map);
    tally->found_damaged += ratemap_verify(map, NULL, NULL, NULL) == RATEMAP_ERR_DAMAGED;
    record_status(ratemap_health(map, NULL));
}

static struct extent pick_of_records(const struct catalog *catalog, uint64_t *seed)
{
    const struct extension *table = extension_find(catalog, EXTENSION_RECORDS, NULL, 0);
    struct record_layout layout = record_layout_for((const void *)table->payload);
    const struct extent parts[] = {
        {0, offsetof(struct records_header, reserved_1)},
        {layout.filter, layout.index - layout.filter},
        {layout.index, layout.bodies - layout.index},
        {layout.heads, layout.filter - layout.heads},
        {layout.bodies, layout.bytes - layout.bodies},
    };
    struct extent part = parts[random_below(seed, COUNT_OF(parts))];

    return (struct extent){table->extent.offset + part.offset, part.bytes};
}

static struct extent pick_of_capacity(const struct catalog *catalog, uint64_t *seed)
{
    const struct catalog_entry *pool = catalog_find(catalog, "pool");
    uint64_t area = extension_find(catalog, EXTENSION_FAIR_SHARE, pool, 0)->extent.offset;
    const struct extension *rate =
        extension_find(catalog, EXTENSION_FAIR_SHARE, catalog_find(catalog, "rate"), 0);
    const struct extent parts[] = {
        {area, sizeof(struct shared_pair)},
        {area + offsetof(struct fair_share_area, backlog), 256},
        {area + offsetof(struct fair_share_area, permits), 256},
        {area + offsetof(struct fair_share_area, permit_keys), 256},
        {rate->extent.offset, sizeof(struct shared_pair)},
        {extension_find(catalog, EXTENSION_WAIT, pool, 0)->extent.offset, 64},
        {extension_find(catalog, EXTENSION_OWNERS, NULL, 0)->extent.offset, owner_area_bytes(4)},
    };

    return parts[random_below(seed, COUNT_OF(parts))];
}

/* Most of a region is padding, so this chooses among the parts that are read. */
static struct extent pick_part(const ratemap *map, uint64_t *seed)
{
    struct revision revision = map->region_view->revision;
    const struct catalog_entry *entry =
        &revision.catalog->entries[random_below(seed, revision.catalog->count)];
    const struct stored_table *table =
        entry->previous.offset && random_below(seed, 2) ? &entry->previous : &entry->table;

    if (random_below(seed, 3) == 0)
        return pick_of_records(revision.catalog, seed);
    if (random_below(seed, 5) == 0)
        return pick_of_capacity(revision.catalog, seed);
    switch (random_below(seed, 24)) {
    case 0:
        return (struct extent){0, offsetof(struct region_header, secret) + 16};
    case 1:
        return (struct extent){catalog_extent(revision).offset,
                               catalog_stored_bytes(revision.catalog)};
    case 2:
    case 3:
        return (struct extent){entry->block_offset, sizeof(struct policy_times)};
    case 4:
    case 5:
        return block_extent(entry);
    case 6:
        return (struct extent){
            extension_find(revision.catalog, EXTENSION_DENIAL_LOG, NULL, 0)->extent.offset,
            denial_log_bytes(8)};
    default:
        return (struct extent){table->offset,
                               table_bytes(table->groups, seed[0] % 2 ? table->cells_per_slot : 0)};
    }
}

/* Random words are mostly ignored. A flipped bit or a copied word is more likely to look valid. */
static void corrupt(const ratemap *map, uint64_t *seed)
{
    struct extent part = pick_part(map, seed);
    uint64_t words[64], part_words = part.bytes / sizeof *words;
    uint64_t count = 1 + random_below(seed, min_u64(part_words, 1U << random_below(seed, 7)));
    uint64_t to = random_below(seed, part_words - count + 1), method = random_below(seed, 4);
    uint64_t from = method == 0 ? random_below(seed, part_words - count + 1) : to;
    size_t bytes = count * sizeof *words;

    REQUIRE(pread(map->region.fd, words, bytes, (off_t)(part.offset + from * sizeof *words)) >= 0);
    for (uint64_t i = 0; method != 0 && i < count; i++) {
        uint64_t bit = UINT64_C(1) << random_below(seed, random_below(seed, 2) ? 64 : 3);
        uint64_t extreme = random_below(seed, 2) ? UINT64_MAX >> random_below(seed, 3) : 0;
        words[i] = method == 1   ? words[i] ^ bit
                   : method == 2 ? extreme
                                 : random_below(seed, UINT64_MAX);
    }
    REQUIRE(pwrite(map->region.fd, words, bytes, (off_t)(part.offset + to * sizeof *words)) > 0);
}

static void run_case(uint64_t seed)
{
    ratemap *map = must_open(version(&seed).text);

    use(map, &seed);
    must_verify(map);
    if (random_below(&seed, 2))
        start_interrupted_migration(map, version(&seed).text);
    for (int round = 0; round < 3; round++) {
        for (uint64_t i = random_below(&seed, 12); i-- > 0;)
            corrupt(map, &seed);

        ratemap *reopened =
            random_below(&seed, 3) == 0 ? ratemap_open_text(version(&seed).text, NULL) : NULL;
        use(reopened ? reopened : map, &seed);
        ratemap_close(reopened);
        record_status(random_below(&seed, 2) ? ratemap_apply_text(map, version(&seed).text, NULL)
                                             : ratemap_health(map, NULL));
    }
    ratemap_close(map);
}

int main(int argc, char **argv)
{
    int count = count_argument(argc, argv, 1000);

    tally = shared_memory(sizeof *tally);
    snprintf(path, sizeof path, "/dev/shm/ratemap-corruption-%d", getpid());
    snprintf(snapshot_path, sizeof snapshot_path, "%s.snapshot", path);
    for (int number = 0; number < count; number++) {
        int status;
        pid_t child = fork();

        if (child == 0) {
            alarm(60);
            run_case(fibonacci_hash((uint64_t)number));
            _exit(EXIT_SUCCESS);
        }
        REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
        unlink(path);
        if (status != 0)
            errx(EXIT_FAILURE, "region %d: wait status %#x", number, (unsigned)status);
    }
    printf("%d answers, %d errors; verify found damage %d times\n", tally->answers, tally->errors,
           tally->found_damaged);
    REQUIRE(tally->answers > 0 && tally->errors > 0 && tally->found_damaged > 0);
    return EXIT_SUCCESS;
}
