/* Reads the HTTP request from PHP's server API (SAPI), or from the arguments of forRequest().
 *
 * FPM, CGI and Apache return a request variable on demand. That avoids building $_SERVER, and the
 * script cannot change the value. Other servers only fill $_SERVER. It is looked up for each call,
 * because a long-running script gets a new one for each request. */
#include "php_ratemap.h"

#include <SAPI.h>
#include <ext/standard/base64.h>
#include <ext/standard/php_fopen_wrappers.h>

enum { VARIABLE_NAME_SIZE = 512, FOUND_AS_VARIABLE = 1 };

/* `server` is $_SERVER, or NULL to ask the SAPI. Allocates nothing (A). */
static ratemap_text variable(HashTable *server, const char *name)
{
    if (!server) {
        const char *value = sapi_module.getenv ? sapi_module.getenv(name, strlen(name)) : NULL;
        return (ratemap_text){value, value ? strlen(value) : 0};
    }

    const zval *value = zend_hash_str_find_deref(server, name, strlen(name));
    if (!value || Z_TYPE_P(value) != IS_STRING)
        return (ratemap_text){NULL, 0};
    return text_of(Z_STR_P(value));
}

/* Frameworks pass this header with a RewriteRule, which sets an empty variable if there is none.
 * Apache adds a prefix to the variable's name at each internal redirect. */
static ratemap_text authorization(HashTable *server)
{
    ratemap_text value = variable(server, "HTTP_AUTHORIZATION");

    if (value.length == 0)
        value = variable(server, "REDIRECT_HTTP_AUTHORIZATION");
    if (value.length == 0)
        value = variable(server, "REDIRECT_REDIRECT_HTTP_AUTHORIZATION");
    return value.length > 0 ? value : (ratemap_text){NULL, 0};
}

/* CGI has one variable per header name, even if it is repeated: X-Api-Key is HTTP_X_API_KEY. */
static ratemap_text header_variable(HashTable *server, const char *name)
{
    char prefixed[VARIABLE_NAME_SIZE] = "HTTP_";
    char *bare = prefixed + strlen("HTTP_");

    if (strcmp(name, "authorization") == 0)
        return authorization(server);
    for (char *end = bare; *name && end < prefixed + sizeof prefixed - 1; name++)
        *end++ = (char)(*name == '-' || *name == '?' ? '_' : zend_toupper_ascii(*name));

    bool is_bare = strcmp(bare, "CONTENT_TYPE") == 0 || strcmp(bare, "CONTENT_LENGTH") == 0;
    return variable(server, is_bare ? bare : prefixed);
}

/* The cursors of header_lines_next are even, so they differ from FOUND_AS_VARIABLE. */
static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    const struct request *request = context;

    if (*cursor == FOUND_AS_VARIABLE)
        return false;
    if (*cursor == 0 && (*value = header_variable(request->server, name)).start) {
        *cursor = FOUND_AS_VARIABLE;
        return true;
    }
    return request->hidden && header_lines_next(request->hidden, name, cursor, value);
}

/* PHP builds $_SERVER on first use, so this may have to build it. */
static HashTable *server_array(void)
{
    zend_string *name = ZSTR_KNOWN(ZEND_STR_AUTOGLOBAL_SERVER);

    zend_is_auto_global(name);
    zval *server = zend_hash_find_deref(&EG(symbol_table), name);
    return server && Z_TYPE_P(server) == IS_ARRAY ? Z_ARRVAL_P(server) : NULL;
}

/* Rebuilds the header from what PHP has parsed for PHP_AUTH_USER, _PW and _DIGEST. */
static HashTable *parsed_credentials(void)
{
    const sapi_request_info *info = &SG(request_info);
    zend_string *value;

    if (info->auth_digest) {
        value = zend_strpprintf(0, "Digest %s", info->auth_digest);
    } else if (info->auth_user && info->auth_password) {
        zend_string *plain = zend_strpprintf(0, "%s:%s", info->auth_user, info->auth_password);
        zend_string *encoded = php_base64_encode_str(plain);

        value = zend_strpprintf(0, "Basic %s", ZSTR_VAL(encoded));
        zend_string_release(encoded);
        zend_string_release(plain);
    } else {
        return NULL;
    }

    HashTable *lines = zend_new_array(2);
    zend_string *name = zend_string_init(ZEND_STRL("authorization"), false);
    header_lines_add(lines, name, value);
    zend_string_release(name);
    zend_string_release(value);
    return lines;
}

/* Apache makes no variables for credentials, but mod_php can list the real headers. If that
 * function is disabled, a script may have defined its own, which must not run here. */
static HashTable *hidden_headers(void)
{
    if (strcmp(sapi_module.name, "apache2handler") != 0)
        return NULL;

    zend_function *list =
        zend_hash_str_find_ptr(EG(function_table), ZEND_STRL("apache_request_headers"));
    if (!list || list->type != ZEND_INTERNAL_FUNCTION)
        return parsed_credentials();

    zval headers;
    zend_call_known_function(list, NULL, NULL, &headers, 0, NULL, NULL);
    HashTable *lines = Z_TYPE(headers) == IS_ARRAY ? header_lines_create(Z_ARR(headers), 0) : NULL;
    zval_ptr_dtor(&headers);
    return lines;
}

static bool read_from_sapi(struct request *request)
{
    ratemap_http_request *http = &request->http;

    if (sapi_module.getenv && SG(server_context))
        http->method = variable(NULL, "REQUEST_METHOD");
    if (!http->method.start && (request->server = server_array()))
        http->method = variable(request->server, "REQUEST_METHOD");
    if (!http->method.start)
        return false;

    /* A command-line server may fill $_SERVER, but its body and response bypass PHP. */
    if (SG(server_context))
        http->flags |= RATEMAP_BODY_ON_DEMAND | RATEMAP_SEES_RESPONSE;
    request->hidden = hidden_headers();
    http->target = variable(request->server, "REQUEST_URI");
    http->peer_text = variable(request->server, "REMOTE_ADDR");
    http->next_header = next_header;
    http->context = request;
    return true;
}

bool request_open(struct request *request, const struct given_request *given)
{
    ratemap_http_request *http = &request->http;

    *request = (struct request){
        .http = {.size = sizeof *http, .flags = RATEMAP_JOINED_HEADERS | RATEMAP_OWNED}};
    if (!given->headers)
        return read_from_sapi(request);

    http->method = text_of(given->method);
    http->target = text_of(given->target);
    http->peer_text = text_of(given->address);
    http->next_header = header_lines_next;
    http->context = given->headers;
    if (given->body)
        http->body = text_of(given->body);
    if (given->reports_response)
        http->flags |= RATEMAP_SEES_RESPONSE;
    return true;
}

void request_close(struct request *request)
{
    if (request->hidden)
        zend_array_destroy(request->hidden);
}

/* PHP keeps what php://input has read, and each stream of it has its own position. The built-in
 * wrapper is called directly, because a script can register another under its name. */
zend_string *request_read_body(void)
{
    php_stream_wrapper *wrapper = (php_stream_wrapper *)&php_stream_php_wrapper;
    php_stream *input =
        wrapper->wops->stream_opener(wrapper, "php://input", "rb", 0, NULL, NULL STREAMS_CC);
    zend_string *body = php_stream_copy_to_mem(input, RATEMAP_BODY_MAX + 1, false);

    php_stream_close(input);
    return body ? body : ZSTR_EMPTY_ALLOC();
}
