/* Short names for gcc and clang extensions. */
#pragma once

/* Forced inlining gives huge stack frames without optimization, and takes minutes to compile with
 * a sanitizer. */
#if defined(__OPTIMIZE__) && !defined(RATEMAP_SANITIZED)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define FLATTEN       __attribute__((flatten))
#else
#define ALWAYS_INLINE inline
#define FLATTEN
#endif

#define NEVER_INLINE __attribute__((noinline))
#define PURE         __attribute__((pure))

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define likely(condition)   __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define assume(condition)   ((condition) ? (void)0 : __builtin_unreachable())

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
