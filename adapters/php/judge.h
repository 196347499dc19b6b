/* A limiter's calls to the library. Each returns the library's status, and fills `error` if that is
 * negative: it is for the caller to throw, or to answer. */
#pragma once

#include "limiter.h"

/* Only about the current request may a text be NULL. */
struct question {
    zend_string *policy; /* NULL for the routes */
    zend_string *key;    /* NULL for the client's address */
    double cost;
};

typedef int key_call(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                     ratemap_decision *out);

/* These two put a Decision in `result`. */
int judge_key(struct limiter *limiter, const struct question *question, key_call *call,
              zval *result, ratemap_error *error);
int judge_all(struct limiter *limiter, const struct question *questions, size_t count, zval *result,
              ratemap_error *error);

int judge_reset(struct limiter *limiter, const struct question *question, ratemap_error *error);

/* Puts a Decision in `result`, or leaves it alone if no limit applies. */
int judge_request(struct limiter *limiter, const struct question *question, zval *result,
                  ratemap_error *error);

/* Puts in `result` the key that judge_request would use. */
int judge_request_key(struct limiter *limiter, const zend_string *value, zval *result,
                      ratemap_error *error);
