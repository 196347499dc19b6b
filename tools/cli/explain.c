/* The operation that shows how the routes would treat an HTTP request. */
#include <string.h>

#include "decision_text.h"
#include "header_name.h"
#include "number.h"
#include "output.h"
#include "record_list.h"

#define DEFAULT_PEER "127.0.0.1"
#define TOKEN_LETTERS                                                                              \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

struct explanation {
    char client[RATEMAP_KEY_MAX + 1];
    const char *route;
    const char *invalid; /* why the request would be refused; or NULL */
    int invalid_status;
    struct record_list networks;
    ratemap_decision verdict;
    size_t count;
    struct limit {
        ratemap_decision decision;
        double cost;
        ratemap_text key;
        ratemap_route *route;
        bool is_charged_later;
        ratemap_key_info info; /* holds the digest of a credential */
    } limits[RATEMAP_ROUTE_POLICIES_MAX];
    ratemap_match match;
};

static bool next_given_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    const struct arguments *arguments = context;

    while (*cursor < arguments->header_count) {
        const char *line = arguments->headers[(*cursor)++], *colon = strchr(line, ':');

        if (!header_is_named((ratemap_text){line, (size_t)(colon - line)}, name))
            continue;
        *value = text_of(colon + 1 + strspn(colon + 1, " \t"));
        while (value->length > 0 && strchr(" \t", value->start[value->length - 1]))
            value->length--;
        return true;
    }
    return false;
}

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    const char *data = ((const struct arguments *)context)->options[OPTION_DATA];
    bool is_first = *cursor == 0;

    if (next_given_header(context, name, cursor, value))
        return true;
    if (!is_first || !data || strcmp(name, "content-type") != 0)
        return false;
    *value = text_of(data[0] == '{' ? "application/json" : "application/x-www-form-urlencoded");
    ++*cursor;
    return true;
}

/* A header is never quoted, because it may hold a credential. */
static bool check_request(struct operation *operation, const char *peer)
{
    const char *method = operation->method, *target = operation->target;

    if (!method[0] || method[strspn(method, TOKEN_LETTERS)])
        return operation_fail(operation, RATEMAP_ERR_ARGUMENT,
                              "\"%.*s\" is not an HTTP method; write one like GET or POST",
                              quoted_length(method), method);
    if (target[0] != '/' && !strstr(target, "://") && strcmp(target, "*") != 0)
        return operation_fail(operation, RATEMAP_ERR_ARGUMENT,
                              "the target \"%.*s\" must be a path like /login, or a whole URL",
                              quoted_length(target), target);
    if (strcmp(peer, "unix:") != 0 &&
        ratemap_address_text_key(operation->map, text_of(peer),
                                 (char[RATEMAP_ADDRESS_KEY_SIZE]){0}) < 0)
        return operation_fail(operation, RATEMAP_ERR_ARGUMENT,
                              "--from \"%.*s\" must be an IP address, or unix: for a Unix socket",
                              quoted_length(peer), peer);
    for (size_t i = 0; i < operation->arguments.header_count; i++) {
        const char *line = operation->arguments.headers[i];

        if (line[0] == ':' || line[strspn(line, TOKEN_LETTERS)] != ':')
            return operation_fail(operation, RATEMAP_ERR_ARGUMENT,
                                  "header %zu must have the form 'Name: value'", i + 1);
    }
    return true;
}

static bool is_client_ban(const struct explanation *explanation)
{
    return !explanation->route && explanation->count > 0;
}

static bool decide(struct operation *operation, struct explanation *explanation)
{
    const ratemap_match *match = &explanation->match;
    ratemap_decision each[RATEMAP_ROUTE_POLICIES_MAX];

    if (!operation_check(operation, ratemap_route_peek(match, &explanation->verdict, each)))
        return false;
    explanation->route = ratemap_route_name(match->route);
    explanation->count = match->count;
    for (size_t i = 0; i < match->count; i++) {
        const ratemap_request *request = &match->requests[i];
        struct limit *limit = &explanation->limits[i];

        *limit = (struct limit){each[i],
                                request->cost,
                                {request->key, request->key_len},
                                ratemap_request_route(request),
                                request->flags & RATEMAP_CHARGE_LATER,
                                .info.size = sizeof limit->info};
        operation_note_fallback(operation, &each[i]);
        if (!is_client_ban(explanation) &&
            !operation_check(operation, ratemap_key_describe(request->policy, request->key,
                                                             request->key_len, &limit->info)))
            return false;
        if (limit->info.shown_as[0])
            limit->key = text_of(limit->info.shown_as);
    }
    return true;
}

static const char *verb_for(const ratemap_decision *decision)
{
    return decision->allowed ? "would be admitted" : "would be denied";
}

static ratemap_route_info describe(const ratemap_route *route)
{
    ratemap_route_info info = {.size = sizeof info};

    ratemap_route_describe(route, &info);
    return info;
}

static bool has_fixed_cost(const struct limit *limit)
{
    return !(describe(limit->route).needs &
             (RATEMAP_ROUTE_NEEDS_TIME | RATEMAP_ROUTE_NEEDS_HEADER));
}

static void print_route(const ratemap_route *route)
{
    printf("route %s: %s\n", ratemap_route_name(route), describe(route).summary);
}

static void print_limit(const struct limit *limit)
{
    printf("    %s, cost %s%s, key ", ratemap_policy_name(limit->decision.policy),
           has_fixed_cost(limit) ? format_amount(limit->cost).text : "from the response",
           limit->is_charged_later ? ", charged afterwards" : "");
    write_escaped(stdout, limit->key.start, limit->key.length);
    fputs("\n        ", stdout);
    print_decision(&limit->decision, verb_for(&limit->decision), false);
    putchar('\n');
}

static void print_as_text(const struct explanation *explanation)
{
    const struct record_list *networks = &explanation->networks;
    const ratemap_decision *verdict = &explanation->verdict;

    fputs("client ", stdout);
    write_escaped(stdout, explanation->client, strlen(explanation->client));
    putchar('\n');
    for (size_t i = 0; i < networks->count; i++) {
        printf("    %s is ", networks->records[i].key.start);
        print_record(&networks->records[i]);
        putchar('\n');
    }
    if (explanation->route && explanation->count == 0)
        print_route(explanation->match.route);
    for (size_t i = 0; explanation->route && i < explanation->count; i++) {
        if (i == 0 || explanation->limits[i].route != explanation->limits[i - 1].route)
            print_route(explanation->limits[i].route);
        print_limit(&explanation->limits[i]);
    }

    if (explanation->invalid)
        printf("would be refused with status %d: %s", explanation->invalid_status,
               explanation->invalid);
    else if (is_client_ban(explanation))
        fputs("would be denied (banned): the client's address is banned", stdout);
    else if (explanation->count > 0)
        print_decision(verdict, verb_for(verdict), true);
    else if (record_list_find(networks, RATEMAP_RECORD_ALLOW))
        fputs("would be admitted: the client's network is allowed", stdout);
    else
        printf("would be admitted: %s", explanation->route
                                            ? "the route applies no policy to this client"
                                            : "no route matches");
    putchar('\n');
}

static void fill_json(json_object *result, const struct explanation *explanation)
{
    const ratemap_decision *verdict = &explanation->verdict;

    json_add_flag(result, "allowed", verdict->allowed);
    json_add_text(result, "reason",
                  explanation->invalid ? "invalid" : ratemap_reason_name(verdict->reason));
    json_add_text(result, "policy", ratemap_policy_name(verdict->policy));
    json_add_seconds(result, "retry_after",
                     explanation->invalid ? RATEMAP_NEVER : verdict->retry_after_ns);
    json_add_text(result, "client", explanation->client);
    json_add_text(result, "route", explanation->route);

    json_object *limits = json_add_array(result, "limits");
    for (size_t i = 0; explanation->route && i < explanation->count; i++) {
        const struct limit *limit = &explanation->limits[i];
        json_object *one = json_for_decision(&limit->decision, limit->key.start, limit->key.length);

        json_add_flag(one, "digest", limit->info.shown_as[0] != '\0');
        json_add_text(one, "route", ratemap_route_name(limit->route));
        if (has_fixed_cost(limit))
            json_add_amount(one, "cost", limit->cost);
        else
            json_add_text(one, "cost", NULL);
        json_add_flag(one, "charged_later", limit->is_charged_later);
        json_object_array_add(limits, one);
    }

    json_object *networks = json_add_array(result, "networks");
    for (size_t i = 0; i < explanation->networks.count; i++)
        json_object_array_add(networks, json_for_record(&explanation->networks.records[i]));
}

/* A range can be narrower than the client's key, so the peer's own address finds more. */
static bool find_client(struct operation *operation, const ratemap_http_request *request,
                        struct explanation *explanation)
{
    char address[RATEMAP_ADDRESS_KEY_SIZE];
    int length = ratemap_http_key(operation->map, request, text_of(""), explanation->client);
    ratemap_text client = {explanation->client, length > 0 ? (size_t)length : 0};

    explanation->client[client.length] = '\0';
    if (text_equals(client, routed_key(operation->map, request->peer_text, address)))
        client = request->peer_text;
    return operation_check(operation, length) &&
           record_list_add_networks(&explanation->networks, operation, client);
}

bool run_explain(struct operation *operation)
{
    const char *from = option_of(operation, OPTION_FROM), *peer = from ? from : DEFAULT_PEER;
    const char *data = option_of(operation, OPTION_DATA);
    struct explanation explanation = {0};
    ratemap_http_request request = {
        .size = sizeof request,
        .method = text_of(operation->method),
        .target = text_of(operation->target),
        .peer_text = text_of(peer),
        .next_header = next_header,
        .context = &operation->arguments,
        .flags = RATEMAP_BODY_ON_DEMAND,
        .body = data ? text_of(data) : (ratemap_text){0},
    };

    if (!check_request(operation, peer))
        return false;

    int status = ratemap_route_match(operation->map, &request, &explanation.match);
    if (status == RATEMAP_NEEDS_BODY) {
        operation_note(operation, "a key is in the request's body; give one with --data");
        request.flags = 0;
        status = ratemap_route_match(operation->map, &request, &explanation.match);
    }
    explanation.invalid_status = ratemap_client_error_status(status);
    if (status == RATEMAP_ERR_KEY)
        explanation.invalid = "a part of the key is too long, invalid or given twice, or the "
                              "request's path or host is ambiguous";
    else if (explanation.invalid_status)
        explanation.invalid = ratemap_strerror(status);

    bool ok = (explanation.invalid ||
               (operation_check(operation, status) && decide(operation, &explanation))) &&
              find_client(operation, &request, &explanation);
    if (ok && wants_json(operation))
        fill_json(operation_result(operation), &explanation);
    else if (ok)
        print_as_text(&explanation);
    operation->is_denied = !explanation.verdict.allowed;
    record_list_free(&explanation.networks);
    return ok;
}
