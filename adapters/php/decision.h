/* Ratemap\Decision. */
#pragma once

#include "maps.h"

void decision_register_class(void);

/* Makes the object, and has the request hold the permits in `each`. */
void decision_make(zval *object, struct shared_map *shared, const ratemap_decision *decision,
                   const ratemap_decision *each, size_t count);

const ratemap_decision *decision_of(zend_object *object);

/* Sleeps out the delay, unless that has been done. */
void decision_wait(zend_object *object);
