/* Answering the current request. */
#pragma once

#include "php_ratemap.h"

/* Waits out the delay and sends the headers; on a denial, answers and ends the script. */
void guard_enforce(zend_object *decision);

/* Answers 400 for the client's fault. Logs the limiter's, and follows ratemap.on_error. */
void guard_fail(const ratemap_error *error);
