/* Ratemap\Limiter. */
#pragma once

#include "maps.h"

struct limiter {
    zend_string *file;         /* absolute; NULL stands for ratemap.config */
    struct shared_map *shared; /* NULL until its first use */
    zend_object object;
};

void limiter_register_class(void);

static inline struct limiter *limiter_of(zend_object *object)
{
    return (struct limiter *)((char *)object - offsetof(struct limiter, object));
}
