/* Preloaded into PHP for sanitizer runs. PHP loads extensions with RTLD_DEEPBIND, which would
 * bypass AddressSanitizer's malloc, so AddressSanitizer aborts on that flag. This removes it. */
#include <dlfcn.h>

void *dlopen(const char *file, int mode)
{
    void *(*next)(const char *, int);

    *(void **)&next = dlsym(RTLD_NEXT, "dlopen");
    return next(file, mode & ~RTLD_DEEPBIND);
}
