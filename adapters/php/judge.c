#include "judge.h"

#include "../../tools/common/errors.h"
#include "decision.h"
#include "failure.h"
#include "logging.h"
#include "request.h"

static const char *file_of(const struct limiter *limiter)
{
    return limiter->file ? ZSTR_VAL(limiter->file) : RATEMAP_G(config);
}

/* Whether the script chose the file, and so may have written it, under open_basedir. */
static bool is_confined(const struct limiter *limiter)
{
    return limiter->file && PG(open_basedir) && *PG(open_basedir);
}

static bool open_limiter(struct limiter *limiter, ratemap_error *error)
{
    const char *file = file_of(limiter);

    maps_drop(limiter->shared);
    limiter->shared = NULL;
    if (file && *file == '/')
        return maps_open(file, is_confined(limiter), &limiter->shared, error);

    /* A relative one would depend on the script's directory. */
    if (file && *file)
        failure_set(error, RATEMAP_ERR_CONFIG, "ratemap.config is \"%s\"; write an absolute path",
                    file);
    else
        failure_set(error, RATEMAP_ERR_CONFIG,
                    "no policy file; set ratemap.config, or give one to Ratemap\\Limiter");
    return false;
}

static void start_syncer(struct limiter *limiter)
{
    /* A syncer would send any `password_file` to any `url`. */
    if (is_confined(limiter))
        logging_once("under open_basedir, only the file in ratemap.config gets a syncer; name it "
                     "there, or run ratemap sync");
    else
        maps_start_syncer(limiter->shared);
}

static bool prepare(struct limiter *limiter, ratemap_error *error)
{
    if (UNEXPECTED(!limiter->shared || atomic_load(&limiter->shared->is_destroyed)) &&
        !open_limiter(limiter, error))
        return false;
    if (UNEXPECTED(ratemap_sync_is_wanted(limiter->shared->map)))
        start_syncer(limiter);
    logging_flush();
    return true;
}

/* Passes on the status of a call on `policy`, which may be NULL. */
static int explain(struct limiter *limiter, const ratemap_policy *policy, int status,
                   ratemap_error *error)
{
    if (EXPECTED(status >= 0))
        return status;

    const char *cause = ratemap_strerror(status);
    if (is_clients_fault(status))
        return failure_set(error, status, "%s", cause);
    if (status == RATEMAP_ERR_DESTROYED) {
        atomic_store(&limiter->shared->is_destroyed, true);
        return maps_say_destroyed(file_of(limiter), error);
    }
    if (policy)
        return failure_set(error, status, "%s: policy \"%s\": %s", file_of(limiter),
                           ratemap_policy_name(policy), cause);
    return failure_set(error, status, "%s: %s", file_of(limiter), cause);
}

static int find_policy(struct limiter *limiter, const zend_string *name, ratemap_policy **policy,
                       ratemap_error *error)
{
    bool has_nul = strlen(ZSTR_VAL(name)) != ZSTR_LEN(name);
    *policy = has_nul ? NULL : ratemap_find(limiter->shared->map, ZSTR_VAL(name));
    if (EXPECTED(*policy))
        return RATEMAP_OK;

    /* The policy may be in a region that has taken this one's place. */
    if (ratemap_health(limiter->shared->map, NULL) == RATEMAP_ERR_DESTROYED)
        return explain(limiter, NULL, RATEMAP_ERR_DESTROYED, error);
    return failure_set(error, RATEMAP_ERR_REMOVED,
                       "%s: there is no policy \"%.*s%s\"; add it, and run ratemap apply",
                       file_of(limiter), RATEMAP_NAME_MAX + 1, ZSTR_VAL(name),
                       has_nul ? "\\0..." : "");
}

int judge_key(struct limiter *limiter, const struct question *question, key_call *call,
              zval *result, ratemap_error *error)
{
    const zend_string *key = question->key;
    ratemap_policy *policy = NULL;
    ratemap_decision decision;

    if (!prepare(limiter, error) || find_policy(limiter, question->policy, &policy, error) < 0)
        return error->code;

    int status = call(policy, ZSTR_VAL(key), ZSTR_LEN(key), question->cost, &decision);
    if (status >= 0)
        decision_make(result, limiter->shared, &decision, &decision, 1);
    return explain(limiter, policy, status, error);
}

int judge_all(struct limiter *limiter, const struct question *questions, size_t count, zval *result,
              ratemap_error *error)
{
    ratemap_request requests[RATEMAP_REQUESTS_MAX];
    ratemap_decision each[RATEMAP_REQUESTS_MAX];
    ratemap_decision decision;

    if (!prepare(limiter, error))
        return error->code;
    for (size_t i = 0; i < count; i++) {
        requests[i] = (ratemap_request){
            .key = ZSTR_VAL(questions[i].key),
            .key_len = ZSTR_LEN(questions[i].key),
            .cost = questions[i].cost,
        };
        if (find_policy(limiter, questions[i].policy, &requests[i].policy, error) < 0)
            return error->code;
    }

    int status = ratemap_check_all(requests, count, &decision, each);
    if (status >= 0)
        decision_make(result, limiter->shared, &decision, each, count);
    return explain(limiter, decision.policy, status, error);
}

int judge_reset(struct limiter *limiter, const struct question *question, ratemap_error *error)
{
    const zend_string *key = question->key;
    ratemap_policy *policy = NULL;

    if (!prepare(limiter, error) || find_policy(limiter, question->policy, &policy, error) < 0)
        return error->code;
    return explain(limiter, policy, ratemap_reset(policy, ZSTR_VAL(key), ZSTR_LEN(key)), error);
}

static int by_routes(struct limiter *limiter, const ratemap_http_request *request, zval *result,
                     ratemap_error *error)
{
    ratemap_match match;
    ratemap_decision decision;
    ratemap_decision each[RATEMAP_ROUTE_POLICIES_MAX];

    if (request->target.length == 0)
        return failure_set(error, RATEMAP_ERR_ARGUMENT,
                           "routes need REQUEST_URI; have the front server pass it");
    if (!prepare(limiter, error))
        return error->code;

    int status = ratemap_route_match(limiter->shared->map, request, &match);
    if (status < 0)
        return explain(limiter, NULL, status, error);

    status = ratemap_route_check(&match, &decision, each);
    if (status >= 0 && match.count > 0)
        decision_make(result, limiter->shared, &decision, each, match.count);
    return explain(limiter, NULL, status, error);
}

static ratemap_text text_of(const zend_string *string)
{
    return string ? (ratemap_text){ZSTR_VAL(string), ZSTR_LEN(string)} : (ratemap_text){"", 0};
}

static int by_policy(struct limiter *limiter, const ratemap_http_request *request,
                     const struct question *question, zval *result, ratemap_error *error)
{
    ratemap_policy *policy = NULL;
    ratemap_decision decision;
    char key[RATEMAP_KEY_MAX];

    if (!prepare(limiter, error) || find_policy(limiter, question->policy, &policy, error) < 0)
        return error->code;

    int length = ratemap_http_key(limiter->shared->map, request, text_of(question->key), key);
    if (length < 0)
        return explain(limiter, policy, length, error);

    int status = ratemap_check(policy, key, (size_t)length, question->cost, &decision);
    if (status >= 0)
        decision_make(result, limiter->shared, &decision, &decision, 1);
    return explain(limiter, policy, status, error);
}

int judge_request(struct limiter *limiter, const struct question *question, zval *result,
                  ratemap_error *error)
{
    ratemap_http_request request;

    if (!request_read(&request))
        return RATEMAP_OK;
    return question->policy ? by_policy(limiter, &request, question, result, error)
                            : by_routes(limiter, &request, result, error);
}

int judge_request_key(struct limiter *limiter, const zend_string *value, zval *result,
                      ratemap_error *error)
{
    ratemap_http_request request = {.size = sizeof request};
    char key[RATEMAP_KEY_MAX];

    if (!prepare(limiter, error))
        return error->code;
    if (!request_read(&request) && text_of(value).length == 0)
        return failure_set(error, RATEMAP_ERR_KEY,
                           "there is no HTTP request to take an address from; give a value");

    int length = ratemap_http_key(limiter->shared->map, &request, text_of(value), key);
    if (length >= 0)
        ZVAL_STRINGL(result, key, (size_t)length);
    return explain(limiter, NULL, length, error);
}
