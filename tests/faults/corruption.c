/* Corrupts random parts of a region that is in use, and then makes every kind of call on it. Any
 * result or error passes; a crash or a hang fails. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/interrupted_apply.h"
#include "support/standalone.h"

#define KEYS 20

struct tally {
    int answers;
    int errors;
    int found_damaged;
};

static struct tally *tally;
static char path[64];

static void record_status(int status)
{
    REQUIRE(status >= RATEMAP_ERR_SPLIT);
    ++*(status < 0 ? &tally->errors : &tally->answers);
}

static struct policies_text version(uint64_t *seed)
{
    return every_algorithm(path, 1 + (int)random_below(seed, 5),
                           random_below(seed, 2) ? "1ms" : "1h", 1);
}

static void use_key(ratemap_policy *policy, uint64_t *seed)
{
    static __typeof__(ratemap_check) *const calls[] = {ratemap_check, ratemap_check, ratemap_peek,
                                                       ratemap_charge, ratemap_refund};
    uint64_t key = random_below(seed, KEYS);
    double cost = (double)random_below(seed, 4);
    ratemap_request both[] = {
        {policy, &key, sizeof key, cost, RATEMAP_AT, ratemap_now(policy->map), {0}},
        {policy, "other", 5, 1, 0, 0, {0}}};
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

        for (int call = 0; call < 2 * KEYS; call++)
            use_key(policy, seed);
        record_status(ratemap_policy_stats(policy, &stats));
        record_status(ratemap_denied_keys(policy, denied, COUNT_OF(denied)));
    }
    tally->found_damaged += ratemap_verify(map, NULL, NULL, NULL) == RATEMAP_ERR_DAMAGED;
    record_status(ratemap_health(map, NULL));
}

/* Most of a region is padding, so this chooses among the parts that are read. */
static struct extent pick_part(const ratemap *map, uint64_t *seed)
{
    struct revision revision = map->region_view->revision;
    const struct catalog_entry *entry =
        &revision.catalog->entries[random_below(seed, revision.catalog->count)];
    const struct stored_table *table =
        entry->previous.offset && random_below(seed, 2) ? &entry->previous : &entry->table;

    switch (random_below(seed, 24)) {
    case 0:
        return (struct extent){0, offsetof(struct region_header, secret) + 16};
    case 1:
        return (struct extent){catalog_extent(revision).offset, catalog_bytes(revision.catalog)};
    case 2:
    case 3:
        return (struct extent){entry->block_offset, sizeof(struct policy_times)};
    case 4:
    case 5:
        return block_extent(entry);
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
