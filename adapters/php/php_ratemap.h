/* The PHP extension.
 *
 * Zend ends a request by longjmp, from any call that allocates, logs or writes. So:
 *
 *   (A) No such call is made under a lock, from the library's callbacks, or on the syncer's thread.
 *   (B) Whatever must be given back is first handed to a PHP object or to the request's list of
 *       permits, which Zend has us clear however the request ends.
 */
#pragma once

#include <php.h>

#include <ratemap.h>

struct held_permit;
struct posted;

/* One for each thread. */
ZEND_BEGIN_MODULE_GLOBALS(ratemap)
    char *config;
    bool denies_on_error;
    int denial_status;

    struct held_permit *permits;
    uint64_t last_holder;
    struct posted *unlogged; /* the oldest first */
ZEND_END_MODULE_GLOBALS(ratemap)

ZEND_EXTERN_MODULE_GLOBALS(ratemap)
#define RATEMAP_G(field) ZEND_MODULE_GLOBALS_ACCESSOR(ratemap, field)

#ifdef ZTS
ZEND_TSRMLS_CACHE_EXTERN()
#endif
