/* The part of Criterion's interface that the tests use, for the musl build. Debian has no Criterion
 * for musl, and the real one needs three more libraries and a code generator. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A suite's entry has no name and no body. */
struct cr_entry {
    const char *suite;
    const char *name;
    void (*body)(void);
    void (*init)(void);
    void (*fini)(void);
    unsigned timeout;
    struct cr_entry *next;
};

void cr_register(struct cr_entry *entry);
void cr_fail(bool is_fatal, const char *file, int line, const char *condition, const char *format,
             ...);
_Noreturn void cr_skip(void);

#define CR_ENTRY(id, ...)                                                                          \
    __attribute__((constructor)) static void id(void)                                              \
    {                                                                                              \
        static struct cr_entry entry = {__VA_ARGS__};                                              \
        cr_register(&entry);                                                                       \
    }

#define TestSuite(group, ...)                                                                      \
    CR_ENTRY(cr_suite_##group, .suite = #group, __VA_ARGS__)                                       \
    extern int cr_takes_the_semicolon

#define Test(group, test, ...)                                                                     \
    static void cr_body_##group##_##test(void);                                                    \
    CR_ENTRY(cr_test_##group##_##test, .suite = #group, .name = #test,                             \
             .body = cr_body_##group##_##test, __VA_ARGS__)                                        \
    static void cr_body_##group##_##test(void)

#define CR_CHECK(is_fatal, condition, ...)                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            cr_fail(is_fatal, __FILE__, __LINE__, #condition, "" __VA_ARGS__);                     \
            if (is_fatal)                                                                          \
                __builtin_unreachable();                                                           \
        }                                                                                          \
    } while (0)

#define cr_log_info(...)    (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr))
#define cr_log_error(...)   cr_log_info(__VA_ARGS__)
#define cr_skip_test(...)   (cr_log_info(__VA_ARGS__), cr_skip())
#define cr_assert_fail(...) CR_CHECK(true, false, __VA_ARGS__)

#define cr_assert(x, ...)              CR_CHECK(true, x, __VA_ARGS__)
#define cr_assert_not(x, ...)          CR_CHECK(true, !(x), __VA_ARGS__)
#define cr_assert_null(x, ...)         CR_CHECK(true, (x) == NULL, __VA_ARGS__)
#define cr_assert_not_null(x, ...)     CR_CHECK(true, (x) != NULL, __VA_ARGS__)
#define cr_assert_eq(a, b, ...)        CR_CHECK(true, (a) == (b), __VA_ARGS__)
#define cr_assert_neq(a, b, ...)       CR_CHECK(true, (a) != (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...)        CR_CHECK(true, (a) < (b), __VA_ARGS__)
#define cr_assert_leq(a, b, ...)       CR_CHECK(true, (a) <= (b), __VA_ARGS__)
#define cr_assert_gt(a, b, ...)        CR_CHECK(true, (a) > (b), __VA_ARGS__)
#define cr_assert_geq(a, b, ...)       CR_CHECK(true, (a) >= (b), __VA_ARGS__)
#define cr_assert_str_eq(a, b, ...)    CR_CHECK(true, strcmp(a, b) == 0, __VA_ARGS__)
#define cr_assert_arr_eq(a, b, n, ...) CR_CHECK(true, memcmp(a, b, n) == 0, __VA_ARGS__)
#define cr_assert_float_eq(a, b, e, ...)                                                           \
    CR_CHECK(true, __builtin_fabs((a) - (b)) <= (e), __VA_ARGS__)

#define cr_expect(x, ...)              CR_CHECK(false, x, __VA_ARGS__)
#define cr_expect_not(x, ...)          CR_CHECK(false, !(x), __VA_ARGS__)
#define cr_expect_null(x, ...)         CR_CHECK(false, (x) == NULL, __VA_ARGS__)
#define cr_expect_not_null(x, ...)     CR_CHECK(false, (x) != NULL, __VA_ARGS__)
#define cr_expect_eq(a, b, ...)        CR_CHECK(false, (a) == (b), __VA_ARGS__)
#define cr_expect_neq(a, b, ...)       CR_CHECK(false, (a) != (b), __VA_ARGS__)
#define cr_expect_lt(a, b, ...)        CR_CHECK(false, (a) < (b), __VA_ARGS__)
#define cr_expect_leq(a, b, ...)       CR_CHECK(false, (a) <= (b), __VA_ARGS__)
#define cr_expect_gt(a, b, ...)        CR_CHECK(false, (a) > (b), __VA_ARGS__)
#define cr_expect_geq(a, b, ...)       CR_CHECK(false, (a) >= (b), __VA_ARGS__)
#define cr_expect_str_eq(a, b, ...)    CR_CHECK(false, strcmp(a, b) == 0, __VA_ARGS__)
#define cr_expect_str_neq(a, b, ...)   CR_CHECK(false, strcmp(a, b) != 0, __VA_ARGS__)
#define cr_expect_str_empty(x, ...)    CR_CHECK(false, *(x) == '\0', __VA_ARGS__)
#define cr_expect_arr_eq(a, b, n, ...) CR_CHECK(false, memcmp(a, b, n) == 0, __VA_ARGS__)
#define cr_expect_float_eq(a, b, e, ...)                                                           \
    CR_CHECK(false, __builtin_fabs((a) - (b)) <= (e), __VA_ARGS__)
