/* Short names for gcc and clang extensions. */
#pragma once

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE  __attribute__((noinline))
#define FLATTEN       __attribute__((flatten))

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define likely(condition)   __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define assume(condition)   ((condition) ? (void)0 : __builtin_unreachable())

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
