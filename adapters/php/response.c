/* Writes the response for guard(), and combines its headers with the script's. Also reads the
 * response, for the routes that charge by it.
 *
 * The headers are set at once, so that the script can read or remove them. The script may also
 * replace them, so they are merged again just before PHP sends them. */
#include "php_ratemap.h"

#include <SAPI.h>
#include <zend_exceptions.h>

enum { HEADER_LINE_SIZE = 64 + sizeof((ratemap_header){0}).value };

static const sapi_header_struct *line_in(const zend_llist_element *element)
{
    return (const sapi_header_struct *)element->data;
}

/* Returns the line's value if it has this name, or else NULL. */
static const char *value_of(const sapi_header_struct *line, const char *name)
{
    size_t length = strlen(name);

    if (line->header_len <= length || line->header[length] != ':' ||
        zend_binary_strcasecmp(line->header, length, name, length) != 0)
        return NULL;
    return line->header + length + 1 + strspn(line->header + length + 1, " \t");
}

/* Returns the first line of this name at or after `element`, or NULL. */
static zend_llist_element *find_from(zend_llist_element *element, const char *name)
{
    while (element && !value_of(line_in(element), name))
        element = element->next;
    return element;
}

static zend_llist_element *find_first(const char *name)
{
    return find_from(SG(sapi_headers).headers.head, name);
}

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    zend_llist_element **found = context;

    *found = (*cursor)++ == 0 ? find_first(name) : find_from((*found)->next, name);
    if (!*found)
        return false;
    value->start = value_of(line_in(*found), name);
    value->length = strlen(value->start);
    return true;
}

/* The address tells our line from an equal one, and the text detects a reused address. */
static bool is_own(const struct own_headers *own, size_t index, const sapi_header_struct *line)
{
    if (line->header != own->lines[index])
        return false;

    const ratemap_header *header = &own->headers[index];
    size_t length = strlen(header->name);
    return strncmp(line->header, header->name, length) == 0 &&
           strncmp(line->header + length, ": ", 2) == 0 &&
           strcmp(line->header + length + 2, header->value) == 0;
}

/* A `status` of 0 leaves the response status unchanged. */
static void set_line(sapi_header_op_enum operation, const char *name, const char *value, int status)
{
    char line[HEADER_LINE_SIZE];
    char *end = stpcpy(stpcpy(stpcpy(line, name), ": "), value);

    sapi_header_op(operation, &(sapi_header_line){line, (size_t)(end - line), status});
}

static int is_same(void *line, void *wanted)
{
    return line == wanted;
}

/* PHP can only remove all the lines of a name. mod_php also keeps a copy of each line. */
static void remove_line(zend_llist_element *element, const char *name)
{
    sapi_headers_struct *response = &SG(sapi_headers);

    zend_llist_del_element(&response->headers, element->data, is_same);
    if (!sapi_module.header_handler)
        return;
    sapi_module.header_handler(&(sapi_header_struct){(char *)name, strlen(name)},
                               SAPI_HEADER_DELETE, response);
    for (element = find_first(name); element; element = find_from(element->next, name))
        sapi_module.header_handler((sapi_header_struct *)element->data, SAPI_HEADER_ADD, response);
}

/* Takes our lines out of the response. A header that the script has removed stays removed. */
static void withdraw(struct own_headers *own)
{
    for (size_t i = 0; i < own->count; i++) {
        const char *name = own->headers[i].name;
        zend_llist_element *element = find_first(name);

        own->is_removed[i] |= own->was_present[i] && !element;
        while (element && !is_own(own, i, line_in(element)))
            element = find_from(element->next, name);
        if (element)
            remove_line(element, name);
        own->lines[i] = NULL;
    }
}

static void merge(struct own_headers *own)
{
    ratemap_header_action actions[RATEMAP_HEADERS_MAX];
    zend_llist_element *position = NULL;

    ratemap_merge_headers(own->headers, own->count, next_header, (void *)&position, actions);
    for (size_t i = 0; i < own->count; i++) {
        const ratemap_header *header = &own->headers[i];
        bool is_set = actions[i] != RATEMAP_HEADER_SKIP && !own->is_removed[i];

        if (is_set) {
            set_line(actions[i] == RATEMAP_HEADER_ADD ? SAPI_HEADER_ADD : SAPI_HEADER_REPLACE,
                     header->name, header->value, 0);
            if (SG(sapi_headers).headers.tail)
                own->lines[i] = line_in(SG(sapi_headers).headers.tail)->header;
        }
        own->was_present[i] = is_set || find_first(header->name);
    }
}

/* Returns whether the line has one of our names, but is not ours. */
static bool conflicts(const struct own_headers *own, const sapi_header_struct *line)
{
    for (size_t i = 0; i < own->count; i++) {
        if (is_own(own, i, line))
            return false;
    }
    for (size_t i = 0; i < own->count; i++) {
        if (value_of(line, own->headers[i].name))
            return true;
    }
    return false;
}

static bool shares_a_name(const struct own_headers *own)
{
    const zend_llist_element *element = SG(sapi_headers).headers.head;

    while (element && !conflicts(own, line_in(element)))
        element = element->next;
    return element;
}

void response_merge_again(void)
{
    unsigned char were_sent = SG(headers_sent);

    SG(headers_sent) = false; /* PHP sets this before it sends them, and then refuses changes */
    for (size_t i = 0; i < RATEMAP_G(own_headers_count); i++) {
        struct own_headers *own = &RATEMAP_G(own_headers)[i];

        if (shares_a_name(own)) {
            withdraw(own);
            merge(own);
        }
    }
    SG(headers_sent) = were_sent;
}

/* A later decision replaces one of the same policy, or the last one if there is no room. */
static void set_headers(const ratemap_decision *decision)
{
    struct own_headers *own = RATEMAP_G(own_headers);
    const struct own_headers *end = own + RATEMAP_G(own_headers_count);

    while (own < end && own->policy != decision->policy &&
           own < &RATEMAP_G(own_headers)[OWN_HEADERS_MAX - 1])
        own++;
    if (own < end)
        withdraw(own);
    else
        RATEMAP_G(own_headers_count)++;
    *own = (struct own_headers){.policy = decision->policy};
    own->count = ratemap_headers(decision, own->headers, RATEMAP_HEADERS_MAX);
    merge(own);
}

static void log_late_call(void)
{
    const char *script = php_output_get_start_filename();

    log_once("cannot send a status or headers, since output started at %s:%d; call guard() before "
             "that",
             script ? script : "?", php_output_get_start_lineno());
}

static void set_refusal_headers(const struct refusal *refusal)
{
    const ratemap_refusal *content = &refusal->content;

    set_line(SAPI_HEADER_REPLACE, "Content-Type", content->content_type, refusal->status);
    for (size_t i = 0; i < content->header_count; i++) {
        const ratemap_header *header = &content->headers[i];

        set_line(strcmp(header->name, "Vary") == 0 ? SAPI_HEADER_ADD : SAPI_HEADER_REPLACE,
                 header->name, header->value, 0);
    }
}

/* Ends the script as `exit` does, so shutdown functions and destructors run. */
void response_refuse(const struct refusal *refusal)
{
    if (SG(headers_sent))
        log_late_call();
    else
        set_refusal_headers(refusal);
    php_output_write(refusal->content.body, strlen(refusal->content.body));
    if (!EG(exception))
        zend_throw_unwind_exit();
}

void response_set_headers(const ratemap_decision *decision)
{
    if (!SG(headers_sent))
        set_headers(decision);
    else if (ratemap_headers(decision, &(ratemap_header){0}, 1) > 0)
        log_late_call();
}

/* FPM and CGI send a status line or a Status header in preference to the response code. */
static int status_under_cgi(int code)
{
    const char *line = code != 200 ? SG(sapi_headers).http_status_line : NULL;
    const char *text = line ? strchr(line, ' ') : NULL;
    const zend_llist_element *header = text ? NULL : find_first("Status");

    if (header)
        text = value_of(line_in(header), "Status");

    long status = text ? strtol(text, NULL, 10) : 0;
    return status >= 100 && status <= 999 ? (int)status : code;
}

/* After a fatal error PHP changes 200 to 500, but not if it displays the error. */
static int final_status(void)
{
    int status = SG(sapi_headers).http_response_code;

    if (strstr(sapi_module.name, "fcgi"))
        status = status_under_cgi(status);
    if (status == 200 && PG(last_error_message) && (PG(last_error_type) & E_FATAL_ERRORS))
        return 500;
    return status;
}

void response_report(void)
{
    zend_llist_element *position = NULL;
    ratemap_http_response response = {sizeof response, final_status(), .next_header = next_header,
                                      .context = (void *)&position};

    settlements_respond(NULL, &response);
    log_flush();
}
