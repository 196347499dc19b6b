#include "support/worker_fixture.h"

#include <poll.h>
#include <stdio.h>

ratemap_worker *worker;
ratemap_log_queue *queue;
const char *file;
char logged[8192]; /* "LEVEL:MESSAGE\n" for each line */
static void *allocations[64];
size_t allocation_count;

void finish(void)
{
    ratemap_worker_close(worker);
    ratemap_log_queue_close(queue);
    while (allocation_count > 0)
        free(allocations[--allocation_count]);
    clean_up();
}

void record(ratemap_log_level level, const char *message, void *request, void *context)
{
    size_t used = strlen(logged);

    (void)request, (void)context;
    snprintf(logged + used, sizeof logged - used, "%d:%s\n", level, message);
}

size_t times_logged(const char *text)
{
    size_t count = 0;

    for (const char *at = logged; (at = strstr(at, text)); at++)
        count++;
    return count;
}

bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

void write_policies(const char *policies)
{
    char text[2048];

    snprintf(text, sizeof text, "[ratemap]\nregion = %s\n%s", scratch_path("region"), policies);
    file = write_text("limits.ini", text);
}

void create_with(ratemap_worker_options options)
{
    options.size = sizeof options;
    worker = ratemap_worker_create(&options);
    cr_assert_not_null(worker);
}

void create(uint64_t flags)
{
    write_policies(POLICIES);
    create_with((ratemap_worker_options){.policy_file = file, .flags = flags, .log = record});
}

void skip_retry_interval(void)
{
    worker->next_open_ns = worker->next_sync_ns = 0;
}

void replace_region(void)
{
    cr_assert_eq(ratemap_destroy(file, NULL), RATEMAP_OK);
    cr_assert_eq(ratemap_apply(NULL, file, NULL), RATEMAP_OK);
}

void *allocate(void *context, size_t size)
{
    (void)context;
    cr_assert_lt(allocation_count, COUNT_OF(allocations));
    return allocations[allocation_count++] = memset(malloc(size), 0xff, size);
}

bool evaluate(void *context, const ratemap_worker_rule *rule, unsigned part, ratemap_text *value)
{
    const char *text = ((const char **)rule->data)[part / 2];

    (void)context;
    *value = (ratemap_text){text, text ? strlen(text) : 0};
    return text;
}

ratemap_worker_check *begin(struct request_spec spec, ratemap_worker_request request,
                            ratemap_error *error)
{
    ratemap_http_request http = request_of(&spec);
    ratemap_worker_check *check;

    http.flags |= RATEMAP_NOWAIT;
    request.size = sizeof request;
    request.http = &http;
    request.allocate = allocate;
    request.evaluate = evaluate;
    cr_assert_eq(ratemap_worker_begin(worker, &request, &check, error), RATEMAP_OK);
    return check;
}

ratemap_worker_check *by_routes(struct request_spec spec)
{
    return begin(spec, (ratemap_worker_request){0}, NULL);
}

ratemap_worker_check *by_rules(ratemap_worker_rule *rules, size_t count, uint32_t flags)
{
    ratemap_worker_request request = {.rules = rules, .rule_count = count, .flags = flags};

    return begin(REQUEST(0), request, NULL);
}

ratemap_worker_check *by_rule(ratemap_worker_rule *rule)
{
    return by_rules(rule, 1, 0);
}

const char *fields(const ratemap_worker_check *check)
{
    static char line[1024];
    char buffer[RATEMAP_FIELD_SIZE], *end = line;

    for (ratemap_field field = 0; ratemap_worker_field_name(field); field++) {
        ratemap_text text = ratemap_worker_field(check, field, buffer);
        cr_assert(!text.start || strlen(text.start) == text.length);
        end += sprintf(end, field ? " %s" : "%s", text.start ? text.start : "-");
    }
    return line;
}

const char *header(const ratemap_worker_check *check, int64_t elapsed_ns, const char *name)
{
    static ratemap_header headers[RATEMAP_HEADERS_MAX];
    size_t count = ratemap_worker_headers(check, elapsed_ns, headers, RATEMAP_HEADERS_MAX);
    ratemap_header_line lines[RATEMAP_HEADERS_MAX];
    char values[RATEMAP_HEADER_VALUES_SIZE];

    cr_assert_eq(ratemap_worker_header_lines(check, elapsed_ns, lines, values), count);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(headers[i].name, name) != 0)
            continue;
        cr_assert(lines[i].name.length == strlen(name) &&
                  lines[i].value.length == strlen(headers[i].value));
        cr_assert_arr_eq(lines[i].value.start, headers[i].value, lines[i].value.length);
        return headers[i].value;
    }
    return "";
}

void end_request(ratemap_worker_check *check, uint32_t flags)
{
    cr_assert_eq(ratemap_worker_end(check, flags), RATEMAP_OK);
}
