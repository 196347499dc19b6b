/* Random corruption of the region's cluster state under load. */
#include <signal.h>
#include <unistd.h>

#include "cluster/multi_host/load_generator.h"
#include "handle/map.h"

DEPLOYMENT_SUITE(corruption);

static struct extent pick_extent(const ratemap *map, uint64_t *seed)
{
    const struct catalog *catalog = map->region_view->revision.catalog;
    const struct stored_table *leases = &catalog->entries[0].leases;

    switch (random_below(seed, 8)) {
    case 0:
        return (struct extent){offsetof(struct region_header, leader_state), 128};
    case 1:
        return (struct extent){catalog->mailbox_offset, 1024};
    case 2:
        return mailbox_extent(catalog);
    default:
        return (struct extent){
            leases->offset,
            table_bytes(leases->groups, random_below(seed, 2) * leases->cells_per_slot)};
    }
}

/* Any decision is acceptable. Nothing may crash or hang, and the syncers must stop cleanly. */
Test(corruption, corrupt_leases_mailbox_and_leader_state_cause_no_crash)
{
    struct deployment deployment =
        deployment_start(HOSTS, "timeout = 20ms",
                         "algorithm = sliding-counter\nlimit = 50/20ms\noverdraft = 2\nkeys = 4");
    struct load *load = load_start(&deployment, 12, 50, NO_BUDGET, 0);
    uint64_t seed = 0;

    for (int round = 0; round < 20000 || load->admitted <= 1000; round++) {
        const ratemap *map = deployment.maps[round % HOSTS];
        struct extent part = pick_extent(map, &seed);
        off_t at = (off_t)(part.offset + random_below(&seed, part.bytes / 8) * 8);
        uint64_t word, mutation = random_below(&seed, 4);

        cr_assert_eq(pread(map->region.fd, &word, sizeof word, at), 8);
        word = mutation == 0   ? random_below(&seed, UINT64_MAX)
               : mutation == 1 ? UINT64_MAX >> random_below(&seed, 3)
                               : word ^ UINT64_C(1) << random_below(&seed, 64);
        cr_assert_eq(pwrite(map->region.fd, &word, sizeof word, at), 8);
        if (round % 10 == 0)
            pause_ms(1);
    }
    load_stop(load);
    for (int host = 0; host < HOSTS; host++) {
        AWAIT(peek(deployment.p[host], "fresh", 1).reason == RATEMAP_REASON_OK);
        end_syncer(deployment.syncers[host], SIGTERM);
    }
    expect_every_key_to_expire(deployment.redis);
}
