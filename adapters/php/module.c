/* The extension's entry point, php.ini settings and life cycle hooks. */
#include "php_ratemap.h"

#include <SAPI.h>
#include <ext/standard/info.h>

ZEND_DECLARE_MODULE_GLOBALS(ratemap)

/* The server's own hooks, which ours call. Either may be NULL. */
static int (*server_deactivate)(void);
static int (*server_send_headers)(sapi_headers_struct *headers);

static void end_request(void)
{
    permits_end_request(NULL);
    settlements_end_request(NULL);
    RATEMAP_G(own_headers_count) = 0;
}

/* In FrankenPHP's worker mode one script serves many requests. It runs this hook after each of
 * them, but runs an extension's own hooks only when the script ends. */
static int deactivate(void)
{
    end_request();
    return server_deactivate ? server_deactivate() : SUCCESS;
}

/* header_register_callback() would not do: it has one slot, which the script may want. */
static int send_headers(sapi_headers_struct *headers)
{
    response_merge_again();
    if (RATEMAP_G(settlements))
        response_report();
    return server_send_headers ? server_send_headers(headers) : SAPI_HEADER_DO_SEND;
}

/* Warns about an invalid value, which PHP would otherwise ignore silently. */
static int reject_setting(const zend_ini_entry *entry, const zend_string *value, const char *fix)
{
    zend_error(E_WARNING, "%s cannot be \"%s\"; write %s", ZSTR_VAL(entry->name),
               value ? ZSTR_VAL(value) : "", fix);
    return FAILURE;
}

/* PHP's macros declare parameters that are unused or that shadow a global. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static PHP_INI_MH(set_on_error)
{
    bool denies = new_value && zend_string_equals_literal_ci(new_value, "deny");

    if (!denies && !(new_value && zend_string_equals_literal_ci(new_value, "allow")))
        return reject_setting(entry, new_value, "allow or deny");
    RATEMAP_G(fails_closed) = denies;
    return SUCCESS;
}

static PHP_INI_MH(set_status)
{
    zend_long status = 0;

    if (!new_value ||
        is_numeric_string(ZSTR_VAL(new_value), ZSTR_LEN(new_value), &status, NULL, false) !=
            IS_LONG ||
        status < 400 || status > 599)
        return reject_setting(entry, new_value, "a status from 400 to 599");
    RATEMAP_G(denial_status) = (int)status;
    return SUCCESS;
}

/* Only the administrator can set ratemap.config, so open_basedir does not apply to it. */
PHP_INI_BEGIN()
    STD_PHP_INI_ENTRY("ratemap.config", "", PHP_INI_SYSTEM, OnUpdateString, config,
                      zend_ratemap_globals, ratemap_globals)
    PHP_INI_ENTRY("ratemap.on_error", "allow", PHP_INI_ALL, set_on_error)
    PHP_INI_ENTRY("ratemap.status", "429", PHP_INI_ALL, set_status)
PHP_INI_END()

static PHP_GINIT_FUNCTION(ratemap)
{
#ifdef ZTS
    ZEND_TSRMLS_CACHE_UPDATE();
#endif
    memset(ratemap_globals, 0, sizeof *ratemap_globals);
}

/* Opens nothing: this runs in FPM's master, as root, before any pool's settings apply. */
static PHP_MINIT_FUNCTION(ratemap)
{
    if (!(log_queue = ratemap_log_queue_create()))
        return FAILURE;
    REGISTER_INI_ENTRIES();
    errors_register_classes();
    decision_register_class();
    results_register_classes();
    limiter_register_class();
    server_deactivate = sapi_module.deactivate;
    server_send_headers = sapi_module.send_headers;
    sapi_module.deactivate = deactivate;
    sapi_module.send_headers = send_headers;
    return SUCCESS;
}

/* The extension is never unloaded, so a restart in this process would see any leftover state. */
static PHP_MSHUTDOWN_FUNCTION(ratemap)
{
    sapi_module.deactivate = server_deactivate;
    sapi_module.send_headers = server_send_headers;
    workers_close_all();
    ratemap_log_queue_close(log_queue);
    UNREGISTER_INI_ENTRIES();
    return SUCCESS;
}

static PHP_RSHUTDOWN_FUNCTION(ratemap)
{
    log_flush();
    return SUCCESS;
}

/* NOLINTEND(misc-unused-parameters) */
#pragma GCC diagnostic pop

/* RSHUTDOWN is too early: a session handler may run after it and acquire a permit. deactivate()
 * is too late after dl(), because PHP has shut the extension down by then. */
static ZEND_MODULE_POST_ZEND_DEACTIVATE_D(ratemap)
{
    end_request();
    return SUCCESS;
}

static PHP_MINFO_FUNCTION(ratemap)
{
    php_info_print_table_start();
    php_info_print_table_row(2, "ratemap support", "enabled");
    php_info_print_table_row(2, "Version", ratemap_version());
    php_info_print_table_end();
    DISPLAY_INI_ENTRIES();
}

static const zend_module_dep dependencies[] = {ZEND_MOD_REQUIRED("spl") ZEND_MOD_END};

static zend_module_entry ratemap_module_entry = {
    STANDARD_MODULE_HEADER_EX,
    NULL,
    dependencies,
    "ratemap",
    NULL,
    PHP_MINIT(ratemap),
    PHP_MSHUTDOWN(ratemap),
    NULL,
    PHP_RSHUTDOWN(ratemap),
    PHP_MINFO(ratemap),
    EXTENSION_VERSION,
    PHP_MODULE_GLOBALS(ratemap),
    PHP_GINIT(ratemap),
    NULL,
    ZEND_MODULE_POST_ZEND_DEACTIVATE_N(ratemap),
    STANDARD_MODULE_PROPERTIES_EX,
};

#ifdef ZTS
ZEND_TSRMLS_CACHE_DEFINE()
#endif

ZEND_DLEXPORT zend_module_entry *get_module(void);
ZEND_GET_MODULE(ratemap)
