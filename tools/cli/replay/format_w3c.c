/* Translates the "#Fields:" line of a W3C extended log, as IIS and CloudFront write it. */
#include "replay/log_format.h"
#include "replay/text.h"

static const struct {
    const char *name, *variables;
} fields[] = {
    {"date", "$_year-$_month-$_day"}, {"time", "$_hour:$_minute:$_decimal_second"},
    {"c-ip", "$remote_addr"},         {"cs-method", "$request_method"},
    {"cs-uri", "$request_uri"},       {"cs-uri-stem", "$uri"},
    {"cs-uri-query", "$args"},        {"cs-host", "$host"},
    {"x-host-header", "$host"},       {"x-forwarded-for", "$http_x_forwarded_for"},
    {"sc-status", "$status"},
};

static bool is_field(ratemap_text name, const char *known)
{
    return name.length == strlen(known) && strncasecmp(name.start, known, name.length) == 0;
}

static void add_field(struct log_format *format, ratemap_text name, bool is_cloudfront)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (is_field(name, fields[i].name)) {
            format_add_nginx(format, fields[i].variables);
            return;
        }
    }

    /* CloudFront's cs(Host) is the name of the distribution, and not the request's header. */
    if (text_starts_with(name, "cs(") && name.start[name.length - 1] == ')' &&
        !(is_cloudfront && is_field(name, "cs(Host)")))
        format_add_named(format, "http_", (ratemap_text){name.start + 3, name.length - 4}, name);
    else if (text_starts_with(name, "sc(") && name.start[name.length - 1] == ')')
        format_add_named(format, "sent_http_", (ratemap_text){name.start + 3, name.length - 4},
                         name);
    else if (is_field(name, "time-taken"))
        format_add_variable(format, text_of(is_cloudfront ? "request_time" : "_duration_ms"), name);
    else
        format_add_variable(format, TEXT_OF("word"), name);
}

bool format_from_w3c(struct log_format *format, const char *names)
{
    bool is_cloudfront = strstr(names, "x-edge-") != NULL;

    format_start(format, is_cloudfront ? ESCAPING_PERCENT : ESCAPING_PLUS, true);
    while (*(names += strspn(names, " \t")) && !format->error[0]) {
        ratemap_text name = {names, strcspn(names, " \t")};
        if (format->field_count > 1)
            format_add_separator(format, ' ');
        add_field(format, name, is_cloudfront);
        names += name.length;
    }

    /* No value contains a blank, so a line with too many columns must not match. */
    for (size_t i = 1; i < format->field_count; i++) {
        if (format->fields[i].shape == SHAPE_TEXT || format->fields[i].shape == SHAPE_PATH)
            format->fields[i].shape = SHAPE_WORD;
    }
    format_finish(format);
    return format_validate(format);
}
