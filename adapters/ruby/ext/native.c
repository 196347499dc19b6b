/* The extension's entry point, its errors and its log. */
#include "native.h"

VALUE ratemap_module;
ratemap_log_queue *log_queue;

static const char *error_class(int code)
{
    switch (code) {
    case RATEMAP_ERR_KEY:
    case RATEMAP_ERR_COST:
    case RATEMAP_ERR_ARGUMENT:
    case RATEMAP_ERR_COUNTER:
        return "ArgumentError";
    case RATEMAP_ERR_RANGE:
        return "RangeError";
    case RATEMAP_ERR_REMOVED:
        return "Ratemap::UnknownPolicyError";
    case RATEMAP_ERR_CONFIG:
    case RATEMAP_ERR_UNSUPPORTED:
        return "Ratemap::ConfigError";
    case RATEMAP_ERR_UNREACHABLE:
        return "Ratemap::UnreachableError";
    default:
        return "Ratemap::RegionError";
    }
}

/* A NULL `message` means the code's standard text. */
void raise_error(int code, const char *message)
{
    rb_exc_raise(rb_exc_new_str(rb_path2class(error_class(code)),
                                rb_utf8_str_new_cstr(message ? message : ratemap_strerror(code))));
}

/* These two run no Ruby code, so they leave all other strings as they are. */
ratemap_text text_of(VALUE string, const char *what)
{
    if (RB_SYMBOL_P(string))
        string = rb_sym2str(string);
    if (!RB_TYPE_P(string, T_STRING))
        rb_raise(rb_eTypeError, "%s must be a String, not %s", what, rb_obj_classname(string));
    return (ratemap_text){RSTRING_PTR(string), (size_t)RSTRING_LEN(string)};
}

double cost_of(VALUE number)
{
    if (!RB_INTEGER_TYPE_P(number) && !RB_FLOAT_TYPE_P(number))
        rb_raise(rb_eTypeError, "the cost must be an Integer or a Float, not %s",
                 rb_obj_classname(number));
    return NUM2DBL(number);
}

static VALUE next_log_line(VALUE self)
{
    ratemap_log_line line;

    (void)self;
    while (ratemap_log_queue_next(log_queue, &line)) {
        if (line.level != RATEMAP_LOG_INFO)
            return rb_assoc_new(
                ID2SYM(rb_intern(line.level == RATEMAP_LOG_ERROR ? "error" : "warn")),
                rb_utf8_str_new_cstr(line.message));
    }
    return Qnil;
}

RATEMAP_API void Init_native(void);

void Init_native(void)
{
    if (!(log_queue = ratemap_log_queue_create()))
        rb_memerror();
    ratemap_module = rb_define_module("Ratemap");
    rb_define_const(ratemap_module, "VERSION", rb_obj_freeze(rb_str_new_cstr(ratemap_version())));
    rb_define_private_method(rb_singleton_class(ratemap_module), "next_log_line", next_log_line, 0);
    define_worker();
    define_decision();
}
