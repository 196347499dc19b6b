/* One worker for each test, with its policy file, its log and its requests. */
#pragma once

#include "support/criterion_helpers.h"
#include "support/http_request.h"
#include "worker/worker.h"

#define POLICIES                                                                                   \
    "[policy two]\nalgorithm = sliding-log\nlimit = 2/h\nkeys = 64\n"                              \
    "[policy many]\nalgorithm = sliding-log\nlimit = 1000/h\nkeys = 64\n"                          \
    "[policy gate]\nalgorithm = concurrency\nlimit = 1\nhold = 1h\nkeys = 64\n"                    \
    "[policy spaced]\nalgorithm = leaky-bucket\nlimit = 1/m\nqueue = 9\nkeys = 64\n"               \
    "[policy trial]\nlimit = 0/h\ndry_run = true\nkeys = 64\n"                                     \
    "[route api]\nmatch = /api\napply = two by header:X-Key, many by all\nexempt = 10.0.0.1\n"

#define RULE(name) RULE_WITH(name, .data = NULL)
#define RULE_WITH(name, ...)                                                                       \
    ((ratemap_worker_rule){{name, sizeof(name) - 1}, .cost = 1, __VA_ARGS__})
#define TEXT(text) ((ratemap_text){text, sizeof(text) - 1})
#define EVERYTHING (RATEMAP_WORKER_NEEDS_OPEN | RATEMAP_WORKER_NEEDS_SYNCER)

#define EVALUATED(...)                                                                             \
    ((ratemap_worker_rule){.cost = 1,                                                              \
                           .flags = RATEMAP_RULE_POLICY | RATEMAP_RULE_KEY | RATEMAP_RULE_COST,    \
                           .data = (const char *[]){__VA_ARGS__}})

extern ratemap_worker *worker;
extern ratemap_log_queue *queue;
extern const char *file;
extern char logged[8192]; /* "LEVEL:MESSAGE\n" for each line */
extern size_t allocation_count;

void finish(void);
void record(ratemap_log_level level, const char *message, void *request, void *context);
size_t times_logged(const char *text);
bool is_readable(int fd, int timeout_ms);
void write_policies(const char *policies);
void create_with(ratemap_worker_options options);
void create(uint64_t flags);
void skip_retry_interval(void);
void replace_region(void);
void *allocate(void *context, size_t size);

/* `data` holds the policy, the key and the cost. NULL is a failure. */
bool evaluate(void *context, const ratemap_worker_rule *rule, unsigned part, ratemap_text *value);

ratemap_worker_check *begin(struct request_spec spec, ratemap_worker_request request,
                            ratemap_error *error);
ratemap_worker_check *by_routes(struct request_spec spec);
ratemap_worker_check *by_rules(ratemap_worker_rule *rules, size_t count, uint32_t flags);
ratemap_worker_check *by_rule(ratemap_worker_rule *rule);

/* All fields, separated by spaces, with "-" for one that has no value. */
const char *fields(const ratemap_worker_check *check);

const char *header(const ratemap_worker_check *check, int64_t elapsed_ns, const char *name);
void end_request(ratemap_worker_check *check, uint32_t flags);
