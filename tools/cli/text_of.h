/* Passes a C string to the library. NULL stays NULL. */
#pragma once

#include <ratemap.h>
#include <string.h>

static inline ratemap_text text_of(const char *string)
{
    return (ratemap_text){string, string ? strlen(string) : 0};
}
