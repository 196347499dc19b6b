/* Preloaded into Redis, this replaces the wall clock with a value that the test writes to a file,
 * in microseconds since 1970. The test then controls the script's time and key expiry. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

int gettimeofday(struct timeval *restrict time, void *restrict zone)
{
    static const _Atomic int64_t *now_us;

    (void)zone;
    if (!now_us) {
        const char *path = getenv("FAKE_CLOCK_FILE");
        int fd = path ? open(path, O_RDONLY) : -1;
        now_us = mmap(NULL, sizeof *now_us, PROT_READ, MAP_SHARED, fd, 0);
        if (now_us == MAP_FAILED)
            abort();
        close(fd);
    }

    int64_t us = *now_us;
    *time = (struct timeval){us / 1000000, us % 1000000};
    return 0;
}

/* Valkey extrapolates its clock from the CPU's counter, unless it cannot read /proc/cpuinfo. */
FILE *fopen64(const char *restrict path, const char *restrict mode)
{
    FILE *(*next)(const char *, const char *);
    void *symbol = dlsym(RTLD_NEXT, "fopen64");

    memcpy(&next, &symbol, sizeof next);
    return strcmp(path, "/proc/cpuinfo") == 0 ? NULL : next(path, mode);
}
