/* Translates the directives of Apache's LogFormat to variables. */
#include <ctype.h>

#include "replay/log_format.h"
#include "replay/text.h"

/* %[MODIFIERS][{ARGUMENT}]LETTER */
struct directive {
    ratemap_text whole, argument;
    char letter;
};

static const char *const plain_directives[128] = {
    ['a'] = "remote_addr",  ['h'] = "_client",        ['u'] = "remote_user",
    ['r'] = "request",      ['m'] = "request_method", ['U'] = "uri",
    ['q'] = "_query",       ['V'] = "host",           ['s'] = "_first_status",
    ['b'] = "_number",      ['B'] = "_number",        ['D'] = "_duration_us",
    ['T'] = "request_time", ['I'] = "_number",        ['O'] = "_number",
    ['S'] = "_number",      ['p'] = "_number",        ['k'] = "_number",
    ['f'] = "_text",        ['A'] = "word",           ['H'] = "server_protocol",
    ['l'] = "word",         ['L'] = "word",           ['P'] = "word",
    ['R'] = "word",         ['v'] = "server_name",    ['X'] = "word",
    ['e'] = "word",         ['n'] = "word",           ['c'] = "word",
    ['x'] = "word",         ['^'] = "word",
};

/* The conversions of strftime. */
static const char *const time_conversions[128] = {
    ['Y'] = "$_year",
    ['y'] = "$_short_year",
    ['m'] = "$_month",
    ['b'] = "$_short_month_name",
    ['h'] = "$_short_month_name",
    ['B'] = "$_month_name",
    ['d'] = "$_day",
    ['e'] = "$_day",
    ['H'] = "$_hour",
    ['M'] = "$_minute",
    ['S'] = "$_second",
    ['z'] = "$_zone",
    ['s'] = "$_time",
    ['F'] = "$_year-$_month-$_day",
    ['D'] = "$_month/$_day/$_short_year",
    ['T'] = "$_hour:$_minute:$_second",
    ['X'] = "$_hour:$_minute:$_second",
    ['R'] = "$_hour:$_minute",
    ['a'] = "$weekday",
    ['A'] = "$weekday",
    ['Z'] = "$zone_name",
    ['t'] = "\t",
    ['%'] = "%",
};

static const char *look_up(const char *const table[128], char letter)
{
    return isascii(letter) ? table[(unsigned char)letter] : NULL;
}

static void add_strftime(struct log_format *format, ratemap_text text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (text.start[i] != '%' || i + 1 == text.length) {
            format_add_separator(format, text.start[i]);
            continue;
        }

        const char *variables = look_up(time_conversions, text.start[++i]);
        if (variables)
            format_add_nginx(format, variables);
        else
            format_fail(format, "%%%c is not supported in a time", text.start[i]);
    }
}

static void add_time(struct log_format *format, struct directive directive)
{
    ratemap_text form = directive.argument;
    size_t first = format->field_count;

    if (text_starts_with(form, "begin:") || text_starts_with(form, "end:"))
        form = text_from(form, form.start[0] == 'b' ? strlen("begin:") : strlen("end:"));

    if (form.length == 0 || text_is(form, "begin") || text_is(form, "end")) {
        format_add_separator(format, '[');
        format_add_variable(format, TEXT_OF("time_local"), directive.whole);
        format_add_separator(format, ']');
    } else if (text_is(form, "sec")) {
        format_add_variable(format, TEXT_OF("_time"), directive.whole);
    } else if (text_is(form, "msec") || text_is(form, "usec")) {
        format_add_variable(format, TEXT_OF("msec"), directive.whole);
    } else if (text_is(form, "msec_frac")) {
        format_add_variable(format, TEXT_OF("_millisecond"), directive.whole);
    } else if (text_is(form, "usec_frac")) {
        format_add_variable(format, TEXT_OF("_microsecond"), directive.whole);
    } else {
        add_strftime(format, form);
    }
    for (size_t i = first; i < format->field_count; i++)
        format->fields[i].is_start_time = !text_starts_with(directive.argument, "end");
}

static const char *variable_for(struct directive directive)
{
    /* %{c}a is the connection's peer, which mod_remoteip replaces in %a. */
    if (directive.letter == 'a' && text_is(directive.argument, "c"))
        return "realip_remote_addr";
    if (directive.letter == 's' && memchr(directive.whole.start, '>', directive.whole.length))
        return "status";
    if (directive.letter == 'T' && text_is(directive.argument, "ms"))
        return "_duration_ms";
    if (directive.letter == 'T' && text_is(directive.argument, "us"))
        return "_duration_us";
    return look_up(plain_directives, directive.letter);
}

static void add_directive(struct log_format *format, struct directive directive)
{
    const char *variable = variable_for(directive);

    if (directive.letter == '%')
        format_add_separator(format, '%');
    else if (directive.letter == 't')
        add_time(format, directive);
    else if (directive.letter == 'i')
        format_add_named(format, "http_", directive.argument, directive.whole);
    else if (directive.letter == 'o')
        format_add_named(format, "sent_http_", directive.argument, directive.whole);
    else if (directive.letter == 'C')
        format_add_named(format, "cookie_", directive.argument, directive.whole);
    else if (variable)
        format_add_variable(format, text_of(variable), directive.whole);
    else
        format_fail(format, "%.*s is not a directive of Apache's LogFormat",
                    (int)directive.whole.length, directive.whole.start);
}

static struct directive read_directive(const char *start)
{
    static const char modifiers[] = "<>!,0123456789";
    const char *at = start + 1 + strspn(start + 1, modifiers);
    ratemap_text argument = TEXT_OF("");

    if (*at == '{' && strchr(at, '}')) {
        argument = (ratemap_text){at + 1, strcspn(at + 1, "}")};
        at += argument.length + 2;
        at += strspn(at, modifiers);
    }

    /* Two more letters follow a "^", as in %^FB. */
    size_t length = (size_t)(at - start) + strnlen(at, *at == '^' ? 3 : 1);
    return (struct directive){{start, length}, argument, *at};
}

void format_add_apache(struct log_format *format, const char *text)
{
    while (*text && !format->error[0]) {
        if (*text == '%') {
            struct directive directive = read_directive(text);
            add_directive(format, directive);
            text += directive.whole.length;
        } else {
            format_add_separator(format, *text++);
        }
    }
}
