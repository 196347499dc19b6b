/* Declarations that the files of the extension ratemap/native share. They are private to
 * the classes in lib. */
#pragma once

#include <ratemap.h>
#include <ruby.h>

/* Ratemap::Decision. It keeps its worker, and so the map that it points into, after a close. */
struct decision {
    ratemap_worker *worker;
    ratemap_worker_check *check; /* NULL unless a check made it */
    ratemap_decision value;
    bool is_http; /* its failures are logged instead of raised */
};

/* native.c */
extern VALUE ratemap_module;
extern ratemap_log_queue *log_queue;
_Noreturn void raise_error(int code, const char *message);
ratemap_text text_of(VALUE string, const char *what);
double cost_of(VALUE number);

/* worker.c */
void define_worker(void);
ratemap_worker *worker_of(VALUE self);

/* request.c */
VALUE worker_check(VALUE self, VALUE rules);
VALUE worker_check_request(VALUE self, VALUE rules, VALUE env, VALUE parts, VALUE body,
                           VALUE status, VALUE fails_closed);

/* decision.c. decision_update copies a check's result, and raises its error unless it `is_http`. */
void define_decision(void);
VALUE decision_new(ratemap_worker *worker, struct decision **decision);
void decision_update(struct decision *decision, const ratemap_error *error);

/* headers.c. A callback's context points to a Rack env, or to an array of names and values. */
ratemap_next_header next_in_env, next_in_array;
VALUE headers_new(const ratemap_header *headers, size_t count);
