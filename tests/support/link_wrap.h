/* Replacing a function at link time. */
#pragma once

/* Defines the replacement for `name` in a program linked with --wrap=name. The original function is
 * available as real_name. */
#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrapped_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                     \
    type wrapped_##name(__VA_ARGS__)
