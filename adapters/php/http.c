/* FPM, CGI and Apache hand over a variable on demand, which saves building $_SERVER and cannot be
 * changed by the script. Other servers only fill $_SERVER. */
#include "request.h"

#include <SAPI.h>

enum { VARIABLE_NAME_SIZE = 512 };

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

/* CGI has one variable for all the lines of a header: X-Api-Key is HTTP_X_API_KEY. */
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

/* PHP builds it when a script first mentions it, so perhaps only now. */
static HashTable *server_array(void)
{
    zend_string *name = ZSTR_KNOWN(ZEND_STR_AUTOGLOBAL_SERVER);

    zend_is_auto_global(name);
    zval *server = zend_hash_find_deref(&EG(symbol_table), name);
    return server && Z_TYPE_P(server) == IS_ARRAY ? Z_ARRVAL_P(server) : NULL;
}

bool request_read(ratemap_http_request *request)
{
    HashTable *server = NULL;
    ratemap_text method = {NULL, 0};

    if (sapi_module.getenv && SG(server_context))
        method = variable(NULL, "REQUEST_METHOD");
    if (!method.start) {
        server = server_array();
        if (server)
            method = variable(server, "REQUEST_METHOD");
    }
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
