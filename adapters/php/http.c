/* Reads the HTTP request from PHP's server API (SAPI), and writes the response for guard().
 *
 * FPM, CGI and Apache return a request variable on demand. That avoids building $_SERVER, and the
 * script cannot change the value. Other servers only fill $_SERVER. */
#include "php_ratemap.h"

#include <SAPI.h>
#include <zend_exceptions.h>

enum { VARIABLE_NAME_SIZE = 512, HEADER_LINE_SIZE = 256 };

/* `server` is $_SERVER, or NULL to ask the SAPI. Allocates nothing (A). */
static ratemap_text variable(HashTable *server, const char *name)
{
    if (!server) {
        const char *value = sapi_module.getenv(name, strlen(name));
        return (ratemap_text){value, value ? strlen(value) : 0};
    }

    const zval *value = zend_hash_str_find_deref(server, name, strlen(name));
    if (!value || Z_TYPE_P(value) != IS_STRING)
        return (ratemap_text){NULL, 0};
    return (ratemap_text){Z_STRVAL_P(value), Z_STRLEN_P(value)};
}

/* CGI has one variable per header name, even if it is repeated: X-Api-Key is HTTP_X_API_KEY. */
static bool next_header(void *server, const char *name, size_t *cursor, ratemap_text *value)
{
    char cgi_name[VARIABLE_NAME_SIZE];
    size_t length = 0;

    if ((*cursor)++ > 0)
        return false;
    if (strcmp(name, "content-type") != 0 && strcmp(name, "content-length") != 0)
        length = strlcpy(cgi_name, "HTTP_", sizeof cgi_name);
    for (; *name && length < sizeof cgi_name - 1; name++)
        cgi_name[length++] = (char)(*name == '-' ? '_' : zend_toupper_ascii(*name));
    cgi_name[length] = '\0';

    *value = variable(server, cgi_name);
    return value->start != NULL;
}

/* PHP builds $_SERVER on first use, so this may have to build it. */
static HashTable *server_array(void)
{
    zend_string *name = ZSTR_KNOWN(ZEND_STR_AUTOGLOBAL_SERVER);

    zend_is_auto_global(name);
    zval *server = zend_hash_find_deref(&EG(symbol_table), name);
    return server && Z_TYPE_P(server) == IS_ARRAY ? Z_ARRVAL_P(server) : NULL;
}

bool http_read_request(ratemap_http_request *request)
{
    HashTable *server = NULL;
    ratemap_text method = {NULL, 0};

    if (sapi_module.getenv && SG(server_context))
        method = variable(NULL, "REQUEST_METHOD");
    if (!method.start && (server = server_array()))
        method = variable(server, "REQUEST_METHOD");
    if (!method.start)
        return false;

    *request = (ratemap_http_request){
        .size = sizeof *request,
        .method = method,
        .target = variable(server, "REQUEST_URI"),
        .peer_text = variable(server, "REMOTE_ADDR"),
        .next_header = next_header,
        .context = server,
    };
    return true;
}

/* A `status` of 0 leaves the response status unchanged. */
static void set_header(const char *name, const char *value, int status)
{
    if (SG(headers_sent)) {
        const char *script = php_output_get_start_filename();

        log_once("cannot send a status or headers, since output started at %s:%d; call guard() "
                 "before that",
                 script ? script : "?", php_output_get_start_lineno());
        return;
    }

    char line[HEADER_LINE_SIZE];
    char *end = stpcpy(stpcpy(stpcpy(line, name), ": "), value);
    sapi_header_op(SAPI_HEADER_REPLACE, &(sapi_header_line){line, (size_t)(end - line), status});
}

/* Ends the script as `exit` does, so shutdown functions and destructors run. */
static void respond_and_exit(int status, const char *body)
{
    set_header("Content-Type", "text/plain", status);
    php_printf("%s\n", body);
    if (!EG(exception))
        zend_throw_unwind_exit();
}

void http_enforce_decision(const ratemap_decision *decision)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    size_t count = ratemap_headers(decision, headers, RATEMAP_HEADERS_MAX);

    for (size_t i = 0; i < count; i++)
        set_header(headers[i].name, headers[i].value, 0);
    if (!decision->allowed)
        respond_and_exit(RATEMAP_G(denial_status), "too many requests");
}

void http_handle_error(const ratemap_error *error)
{
    if (RATEMAP_IS_CLIENT_ERROR(error->code)) {
        respond_and_exit(400, ratemap_strerror(error->code));
        return;
    }
    log_once("%s", error->message);
    if (RATEMAP_G(fails_closed))
        respond_and_exit(503, "the rate limiter has failed");
}
