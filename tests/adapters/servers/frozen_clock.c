/* When preloaded, this stops the wall clock and the boot clock at the time that the file
 * FROZEN_CLOCK holds, in milliseconds. A library's own store and ours then see the same time. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static int64_t frozen_ms(void)
{
    static const volatile int64_t *now_ms;

    if (!now_ms) {
        const char *path = getenv("FROZEN_CLOCK");
        now_ms =
            mmap(NULL, sizeof *now_ms, PROT_READ, MAP_SHARED, path ? open(path, O_RDONLY) : -1, 0);
        if (now_ms == MAP_FAILED)
            abort();
    }
    return *now_ms;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_REALTIME && clock != CLOCK_BOOTTIME)
        return (int)syscall(SYS_clock_gettime, clock, time);
    *time = (struct timespec){frozen_ms() / 1000, frozen_ms() % 1000 * 1000000};
    return 0;
}

int gettimeofday(struct timeval *restrict time, void *restrict zone)
{
    (void)zone;
    *time = (struct timeval){frozen_ms() / 1000, frozen_ms() % 1000 * 1000};
    return 0;
}
