/* The admin listener. Each path runs the operation of the command with the same name. */
#include <arpa/inet.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "operation.h"
#include "serve/query.h"
#include "serve/server.h"

#define FORM_TYPE      "application/x-www-form-urlencoded"
#define PARAMETERS_MAX (HEADERS_MAX + 8)

enum {
    STATUS_FORBIDDEN = 403,
    STATUS_CONFLICT = 409,
    STATUS_UNSUPPORTED_TYPE = 415,
};

#define READS (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST)

/* No call names a file, so a client cannot make the server read or write one. */
static const struct call {
    const char *name;
    unsigned methods;
    operation_run *run;
    const char *required[3], *optional[7]; /* each ends with NULL */
} calls[] = {
    {"peek", READS, run_peek, {"policy", "key"}, {"cost"}},
    {"charge", EVHTTP_REQ_POST, run_charge, {"policy", "key"}, {"cost"}},
    {"refund", EVHTTP_REQ_POST, run_refund, {"policy", "key"}, {"cost"}},
    {"reset", EVHTTP_REQ_POST, run_reset, {"policy", "key"}, {NULL}},
    {"release", EVHTTP_REQ_POST, run_release, {"permit"}, {NULL}},
    {"override",
     EVHTTP_REQ_POST,
     run_override,
     {"policy", "key"},
     {"limit", "burst", "weight", "unlimited", "for", "clear"}},
    {"overrides", READS, run_overrides, {NULL}, {"policy"}},
    {"grant", EVHTTP_REQ_POST, run_grant, {"policy", "key"}, {"amount", "for", "clear"}},
    {"ban", EVHTTP_REQ_POST, run_ban, {"key"}, {"policy", "for", "reason", "cluster"}},
    {"unban", EVHTTP_REQ_POST, run_unban, {"key"}, {"policy"}},
    {"bans", READS, run_bans, {NULL}, {"policy"}},
    {"allow", EVHTTP_REQ_POST, run_allow, {"key"}, {"for", "reason", "cluster", "clear"}},
    {"show", READS, run_show, {"key"}, {NULL}},
    {"denials", READS, run_denials, {NULL}, {"key", "policy", "since"}},
    {"explain", READS, run_explain, {"method", "target"}, {"from", "header", "data"}},
    {"save", EVHTTP_REQ_POST, run_save, {NULL}, {NULL}},
    {0},
};

struct inputs {
    const struct call *call;
    struct operation *operation;
    struct parameter names[PARAMETERS_MAX], values[PARAMETERS_MAX];
    size_t count;
};

#define REFUSE(inputs, ...) operation_fail((inputs)->operation, RATEMAP_ERR_ARGUMENT, __VA_ARGS__)

static bool is_listed(const char *const *names, const char *name)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

static bool has_parameter(const struct inputs *inputs, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(inputs->names[i].value, name) == 0)
            return true;
    }
    return false;
}

static const char **operand_named(struct operation *operation, const char *name)
{
    const struct {
        const char *name, **field;
    } operands[] = {{"policy", &operation->policy},
                    {"amount", &operation->amount},
                    {"method", &operation->method},
                    {"target", &operation->target},
                    {"permit", &operation->permit}};

    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        if (strcmp(operands[i].name, name) == 0)
            return operands[i].field;
    }
    return NULL;
}

static bool set_option(struct inputs *inputs, const char *name, const char *value)
{
    struct arguments *arguments = &inputs->operation->arguments;
    enum option_id option = option_named(name);

    if (option == OPTION_HEADER && arguments->header_count == HEADERS_MAX)
        return REFUSE(inputs, "at most %d headers can be given", HEADERS_MAX);
    if (option == OPTION_HEADER)
        arguments->headers[arguments->header_count++] = value;
    if (!option_is_flag(option) || is_listed((const char *[]){"", "1", "true", NULL}, value))
        arguments->options[option] = value;
    else if (!is_listed((const char *[]){"0", "false", NULL}, value))
        return REFUSE(inputs, "%s must be true or false", name);
    return true;
}

/* A misspelt `for` would otherwise make a ban permanent, so unknown names are refused. */
static bool use_parameter(struct inputs *inputs, size_t index)
{
    const char *name = inputs->names[index].value;
    struct parameter value = inputs->values[index];
    const char **operand = operand_named(inputs->operation, name);

    if (strlen(name) != inputs->names[index].length ||
        (!is_listed(inputs->call->required, name) && !is_listed(inputs->call->optional, name)))
        return REFUSE(inputs, "/%s does not accept the parameter \"%.*s\"", inputs->call->name,
                      quoted_length(name), name);
    if (strcmp(name, "header") != 0 && has_parameter(inputs, index, name))
        return REFUSE(inputs, "%s may be given only once", name);
    if (strcmp(name, "key") == 0)
        inputs->operation->key = (ratemap_text){value.value, value.length};
    else if (strlen(value.value) != value.length)
        return REFUSE(inputs, "%s may not contain a NUL", name);
    else if (operand)
        *operand = value.value;
    else
        return set_option(inputs, name, value.value);
    return true;
}

static bool read_parameters(struct inputs *inputs, const char *query)
{
    while (query && *(query += strspn(query, "&"))) {
        size_t index = inputs->count;

        if (index == PARAMETERS_MAX)
            return REFUSE(inputs, "there are too many parameters");
        inputs->count++;
        if (!query_next(&query, &inputs->names[index], &inputs->values[index]))
            return operation_check(inputs->operation, RATEMAP_ERR_MEMORY);
        if (!use_parameter(inputs, index))
            return false;
    }
    return true;
}

static bool read_inputs(struct inputs *inputs, struct evhttp_request *request)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    size_t length = evbuffer_get_length(body);
    const char *form = evbuffer_add(body, "", 1) == 0 ? (char *)evbuffer_pullup(body, -1) : NULL;

    if (!form)
        return operation_check(inputs->operation, RATEMAP_ERR_MEMORY);
    if (strlen(form) != length || form[0] == '{' || strpbrk(form, "\r\n"))
        return REFUSE(inputs, "the body must be a percent-encoded form, such as key=a&for=1d");
    if (!read_parameters(inputs, evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request))) ||
        !read_parameters(inputs, form))
        return false;
    for (const char *const *name = inputs->call->required; *name; name++) {
        if (!has_parameter(inputs, inputs->count, *name))
            return REFUSE(inputs, "/%s needs the parameter %s", inputs->call->name, *name);
    }
    return true;
}

static int status_for(int code)
{
    if (code == RATEMAP_ERR_ARGUMENT || RATEMAP_IS_CLIENT_ERROR(code))
        return HTTP_BADREQUEST;
    if (code == RATEMAP_ERR_REMOVED)
        return HTTP_NOTFOUND;
    return code == RATEMAP_ERR_FULL ? STATUS_CONFLICT : HTTP_SERVUNAVAIL;
}

static void run_call(struct server *server, struct evhttp_request *request, const struct call *call)
{
    int health = limiter_check_health(server);
    struct operation operation = {
        .map = server->ref ? server->ref->map : NULL,
        .arguments = {.options[OPTION_JSON] = "", .command = call->name},
        .notes = json_object_new_array(),
    };
    struct inputs inputs = {.call = call, .operation = &operation};

    if (read_inputs(&inputs, request) && operation_check(&operation, health) &&
        call->run(&operation)) {
        if (json_object_array_length(operation.notes) > 0)
            json_object_object_add(operation.result, "notes", json_object_get(operation.notes));
        reply_check(server, request, HTTP_OK, NULL, operation.result);
    } else {
        json_object_put(operation.result);
        reply_error(server, request, status_for(operation.error.code), operation.error.message);
    }
    json_object_put(operation.notes);
    for (size_t i = 0; i < inputs.count; i++) {
        free(inputs.names[i].value);
        free(inputs.values[i].value);
    }
}

/* A web page whose own name has been made to resolve to loopback (DNS rebinding) can read without
 * sending Origin, but its name is then in Host. */
static bool is_foreign_host(const struct server *server, struct evhttp_request *request)
{
    const char *host = evhttp_request_get_host(request);

    return server->loopback_name && host && host[0] && host[0] != '[' &&
           inet_pton(AF_INET, host, &(struct in_addr){0}) != 1 &&
           evutil_ascii_strcasecmp(host, "localhost") != 0 &&
           evutil_ascii_strcasecmp(host, server->loopback_name) != 0;
}

static bool has_other_body(struct evhttp_request *request)
{
    const char *type =
        evhttp_find_header(evhttp_request_get_input_headers(request), "Content-Type");

    return evbuffer_get_length(evhttp_request_get_input_buffer(request)) > 0 && type &&
           evutil_ascii_strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) != 0;
}

void handle_admin_request(struct evhttp_request *request, void *server)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const struct call *call = calls;

    while (call->name && !(path && path[0] == '/' && strcmp(path + 1, call->name) == 0))
        call++;

    if (evhttp_find_header(evhttp_request_get_input_headers(request), "Origin")) {
        reply_error(
            server, request, STATUS_FORBIDDEN,
            "a request with an Origin header is refused, because a web page may have sent it");
    } else if (is_foreign_host(server, request)) {
        reply_error(
            server, request, STATUS_FORBIDDEN,
            "the Host header must be an IP address, localhost or the name given to --admin");
    } else if (!call->name) {
        reply_error(server, request, HTTP_NOTFOUND,
                    "unknown path; use a command's name, such as /show or /bans");
    } else if (!(call->methods & evhttp_request_get_command(request))) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Allow",
                          call->methods == READS ? "GET, HEAD, POST" : "POST");
        reply_error(server, request, HTTP_BADMETHOD,
                    call->methods == READS ? "use GET or POST" : "a change needs POST");
    } else if (has_other_body(request)) {
        reply_error(server, request, STATUS_UNSUPPORTED_TYPE,
                    "give the parameters in the query, or in a body of type " FORM_TYPE);
    } else {
        run_call(server, request, call);
    }
}
