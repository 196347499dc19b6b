/* Declarations that the files of the PHP extension share.
 *
 * Zend can abort a request with longjmp (a "bailout") in any call that allocates, logs or writes.
 * Therefore:
 *
 *   (A) No such call is made under a lock, in a library callback, or on the syncer's thread.
 *   (B) Before such a call, every resource belongs to a PHP object or to the request's permit list.
 *       Zend runs the cleanup for both, however the request ends.
 */
#pragma once

#include <php.h>

#include <ratemap.h>

/* Each thread has its own copy. */
ZEND_BEGIN_MODULE_GLOBALS(ratemap)
    char *config;
    bool fails_closed;
    int denial_status;
    struct permit_set *permits; /* those that the request holds, newest first */
    uint64_t last_permit_set_id;
ZEND_END_MODULE_GLOBALS(ratemap)

ZEND_EXTERN_MODULE_GLOBALS(ratemap)
#define RATEMAP_G(field) ZEND_MODULE_GLOBALS_ACCESSOR(ratemap, field)

#ifdef ZTS
ZEND_TSRMLS_CACHE_EXTERN()
#endif

struct limiter {
    zend_string *file;       /* an absolute path, or NULL for ratemap.config */
    ratemap_worker *worker;  /* NULL until first use */
    ratemap_worker_ref *ref; /* NULL while no region is open */
    zend_object object;
};

/* limiter.c */
void limiter_register_class(void);

/* workers.c. Preparing gives the limiter a usable `worker` and `ref`, or fills `error`. */
bool worker_prepare(struct limiter *limiter, ratemap_error *error);
void workers_close_all(void);

/* decision.c. Holding returns an id for decision_create, which is 0 if there are no permits. */
uint64_t permits_hold(ratemap_worker_ref *ref, const ratemap_decision *each, size_t count);
void permits_end_request(void);
void decision_register_class(void);
void decision_create(zval *result, ratemap_worker_ref *ref, const ratemap_decision *value,
                     uint64_t permit_set_id);

/* Sleeps for the delay if that has not been done yet, and returns the updated decision. */
const ratemap_decision *decision_wait(zend_object *object);

/* http.c. Reading returns false if there is no HTTP request. Its texts last until PHP code runs. */
bool http_read_request(ratemap_http_request *request);
void http_enforce_decision(const ratemap_decision *decision);
void http_handle_error(const ratemap_error *error);

/* errors.c. error_set always returns false. */
extern ratemap_worker_log *log_queue;
void log_flush(void);
void log_once(const char *format, ...) __attribute__((format(printf, 1, 2)));
void errors_register_classes(void);
bool error_set(ratemap_error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_throw(const ratemap_error *error);
