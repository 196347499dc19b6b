/* Lines for PHP's error log. They are never PHP warnings, which frameworks turn into exceptions. */
#pragma once

#include "php_ratemap.h"

/* Logs a message unless this process has logged it before. */
void logging_once(const char *message);

/* Keeps a message for logging_flush. Calls nothing of Zend's, so any thread may use it. */
void logging_post(const char *message, void *unused);
void logging_flush(void);

void logging_forget(void);
