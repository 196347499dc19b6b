/* Compares the name of a request's header with the one that the library asks for. */
#pragma once

#include <ctype.h>
#include <ratemap.h>

/* `wanted` is in lower case, and a ? in it matches - or _. */
static inline bool header_is_named(ratemap_text name, const char *wanted)
{
    for (size_t i = 0; i < name.length; i++, wanted++) {
        char letter = name.start[i];

        if (*wanted == '?' ? letter != '-' && letter != '_'
                           : !*wanted || tolower((unsigned char)letter) != *wanted)
            return false;
    }
    return !*wanted;
}
