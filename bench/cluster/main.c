/* Offers paced traffic to several hosts that share one quota through Redis.
 *
 *   arguments   NAME=VALUE for the fields of load.h; or `probe`, which is skipped without Redis
 *               support
 *   output      the first host's syncer's process id, once all have reached Redis
 *   input       a line, to start. That id stays valid until the input ends
 *   output      a JSON object of what happened, once the syncers have given back their leases
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cluster/report.h"
#include "runner/support.h"

static void probe(void)
{
    ratemap_error error;
    ratemap *map = ratemap_open_text("[policy bench]\nlimit = 1/s\nkeys = 1", &error);

    if (!map || ratemap_sync_start(map, NULL, &error) < 0) {
        ratemap_close(map);
        errx(error.code == RATEMAP_ERR_UNSUPPORTED ? EXIT_SKIPPED : EXIT_FAILURE, "%s",
             error.message);
    }
    ratemap_close(map);
}

static void run(struct load load)
{
    struct schedule *schedule = load_generate(&load);
    struct host hosts[HOSTS_MAX];

    hosts_start(hosts, &load);
    printf("%d\n", hosts[0].syncer);
    fflush(stdout);
    getchar();

    hosts_send_load(hosts, &load, schedule);
    while (getchar() != EOF)
        continue;
    hosts_stop(hosts, &load);
    report(hosts, &load, schedule);
    for (size_t i = 0; i < load.hosts; i++)
        ratemap_close(hosts[i].map);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "probe") == 0)
        probe();
    else
        run(load_parse(argc, argv));
    return EXIT_SUCCESS;
}
