/* Declarations that the files of the PHP extension share.
 *
 * Zend can abort a request with longjmp (a "bailout") in any call that allocates, logs or writes.
 * Therefore:
 *
 *   (A) No such call is made under a lock, on the syncer's thread, or in a library callback that
 *       does not catch the bailout.
 *   (B) Before such a call, every resource belongs to a PHP object or to one of the request's
 *       lists, of permits and of settlements. Zend runs their cleanup, however the request ends.
 */
#pragma once

#include <php.h>

#include <ratemap.h>

enum { OWN_HEADERS_MAX = 8 };

#define SECONDS_MAX 9e9 /* as nanoseconds, this fits in 63 bits */

/* The response headers of one call to guard(). */
struct own_headers {
    const ratemap_policy *policy; /* only compared */
    size_t count;
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    const char *lines[RATEMAP_HEADERS_MAX]; /* where PHP stored each; only compared */
    bool was_present[RATEMAP_HEADERS_MAX];  /* the response had this name after the last merge */
    bool is_removed[RATEMAP_HEADERS_MAX];   /* by the script */
};

/* Each thread has its own copy. */
ZEND_BEGIN_MODULE_GLOBALS(ratemap)
    char *config;
    bool fails_closed;
    int denial_status;
    struct permit_set *permits; /* those that the request holds, newest first */
    uint64_t last_permit_set_id;
    struct settlement *settlements;
    struct own_headers own_headers[OWN_HEADERS_MAX];
    size_t own_headers_count;
    uint64_t calls_without_request; /* to guard() and checkRequest() */
    bool is_server;                 /* the script that made those calls serves requests */
ZEND_END_MODULE_GLOBALS(ratemap)

ZEND_EXTERN_MODULE_GLOBALS(ratemap)
#define RATEMAP_G(field) ZEND_MODULE_GLOBALS_ACCESSOR(ratemap, field)

#ifdef ZTS
ZEND_TSRMLS_CACHE_EXTERN()
#endif

/* The arguments of forRequest(). All are NULL in a limiter for PHP's own request. */
struct given_request {
    zend_string *method, *target, *address;
    HashTable *headers; /* from header_lines_create */
    zend_string *body;  /* NULL if it was not given */
    bool reports_response;
};

struct limiter {
    zend_string *file;       /* an absolute path, or NULL for ratemap.config */
    ratemap_worker *worker;  /* NULL until first use */
    ratemap_worker_ref *ref; /* NULL while no region is open */
    struct given_request given;
    zend_object object;
};

static inline ratemap_text text_of(const zend_string *string)
{
    return string ? (ratemap_text){ZSTR_VAL(string), ZSTR_LEN(string)} : (ratemap_text){"", 0};
}

/* limiter.c. The last three throw an exception if they return false or NULL. */
void limiter_register_class(void);
struct limiter *limiter_of(zval *object);
struct limiter *limiter_create_like(const struct limiter *other);
bool limiter_prepare(struct limiter *limiter);
ratemap_policy *limiter_find(struct limiter *limiter, const zend_string *name);
bool limiter_succeeded(struct limiter *limiter, const ratemap_policy *policy, int status);

/* given_request.c */
ZEND_METHOD(Limiter, forRequest);
ZEND_METHOD(Limiter, reportResponse);
ZEND_METHOD(Limiter, endRequest);
void given_request_clear(struct limiter *limiter);

/* refusal.c. The `cause` is a denial, or has an error as its `status`. */
struct refusal {
    int status;
    ratemap_refusal content; /* always has a type and a body */
};

void refusal_describe(struct refusal *refusal, const struct limiter *limiter,
                      const ratemap_http_request *http, const ratemap_decision *cause);
ZEND_METHOD(Limiter, refusal);

/* records.c */
ZEND_METHOD(Limiter, override);
ZEND_METHOD(Limiter, importOverrides);
ZEND_METHOD(Limiter, clearOverride);
ZEND_METHOD(Limiter, grant);
ZEND_METHOD(Limiter, clearCredit);
ZEND_METHOD(Limiter, ban);
ZEND_METHOD(Limiter, importBans);
ZEND_METHOD(Limiter, unban);
ZEND_METHOD(Limiter, allow);
ZEND_METHOD(Limiter, clearAllowed);
ZEND_METHOD(Limiter, save);

/* listings.c */
ZEND_METHOD(Limiter, overrides);
ZEND_METHOD(Limiter, credits);
ZEND_METHOD(Limiter, bans);
ZEND_METHOD(Limiter, allowedNetworks);
ZEND_METHOD(Limiter, denials);
ZEND_METHOD(Limiter, usage);
ZEND_METHOD(Limiter, show);
ZEND_METHOD(Limiter, explain);
ZEND_METHOD(Limiter, addressKey);

/* results.c. A list of properties ends with a NULL name, and MAY_BE_OBJECT means a Decision. */
struct property_spec {
    const char *name;
    uint32_t type;
};

zend_class_entry *readonly_class_register(const char *name, const zend_function_entry *methods,
                                          const struct property_spec *properties);
void results_register_classes(void);
void record_create(zval *result, const ratemap_record *record);
void usage_create(zval *result, const ratemap_key_info *info);
void denial_create(zval *result, const ratemap_denial *denial);
void refusal_create(zval *result, const struct refusal *refusal, const ratemap_decision *cause);
void explanation_create(zval *result, struct limiter *limiter, const ratemap_match *match,
                        const ratemap_decision *decision, const ratemap_decision *each);

/* workers.c. Preparing gives the limiter a usable `worker` and `ref`, or fills `error`. */
bool worker_prepare(struct limiter *limiter, ratemap_error *error);
bool worker_may_access(const struct limiter *limiter, const char *path, ratemap_error *error);
void workers_close_all(void);

/* guard.c. A NULL `rule` selects the routes. Without `enforce`, it only returns or throws. */
void guard_request(struct limiter *limiter, ratemap_worker_rule *rule, bool enforce, zval *result);

/* permits.c. Holding returns an id, which is 0 if there are no permits. */
uint64_t permits_hold(const struct limiter *limiter, const ratemap_decision *each, size_t count);
bool permits_release(uint64_t id);
bool permits_renew(uint64_t id);

/* Releases the permits of a limiter from forRequest(), or all if it is NULL. True if it had any. */
bool permits_end_request(const struct limiter *limiter);

/* settlements.c. Holding takes over the check, but not its permits. A NULL `limiter` means PHP's
 * own request when responding, and every request when ending. */
void settlements_hold(const struct limiter *limiter, ratemap_worker_check *check);
void settlements_respond(const struct limiter *limiter, const ratemap_http_response *response);
void settlements_end_request(const struct limiter *limiter);

/* decision.c */
void decision_register_class(void);
void decision_create(zval *result, struct limiter *limiter, const ratemap_decision *value,
                     uint64_t permit_set_id);
void decision_set_refunded(zend_object *object, double refunded);
const ratemap_decision *decision_value(zend_object *object); /* NULL for any other class */

/* Sleeps for the delay if that has not been done yet, and returns the updated decision. */
const ratemap_decision *decision_wait(zend_object *object);

/* header_lines.c. Creating takes a map from names to strings or lists of strings. For anything else
 * it throws a TypeError about the argument at `position`, and returns NULL. */
HashTable *header_lines_create(HashTable *headers, uint32_t position);
void header_lines_add(HashTable *lines, zend_string *name, zend_string *value);
ratemap_next_header header_lines_next;

/* request.c. Opening returns false if there is no HTTP request, and closing is then optional. The
 * texts last until PHP code runs. */
struct request {
    ratemap_http_request http;
    HashTable *server; /* $_SERVER, or NULL if the SAPI has the variables */
    HashTable *hidden; /* NULL, or header lines that may have no variable */
};

bool request_open(struct request *request, const struct given_request *given);
void request_close(struct request *request);

/* Returns up to RATEMAP_BODY_MAX + 1 bytes of the current request's body. May run PHP code. */
zend_string *request_read_body(void);

/* response.c */
void response_set_headers(const ratemap_decision *decision);
void response_refuse(const struct refusal *refusal);
void response_merge_again(void);

/* Settles PHP's own request by the status and the headers that it has now. */
void response_report(void);

/* errors.c. error_set always returns false. */
extern ratemap_log_queue *log_queue;
void log_flush(void);
void log_once(const char *format, ...) __attribute__((format(printf, 1, 2)));
void errors_register_classes(void);
bool error_set(ratemap_error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_throw(const ratemap_error *error);

/* The same for a call whose RATEMAP_ERR_ARGUMENT comes from the script's own values. */
void error_throw_input(const ratemap_error *error);
/* The error that one of our exceptions stands for, or RATEMAP_OK for any other object. */
int error_code_of(zend_object *object);
