/* Replies that real servers send rarely or never, produced by a mock server. */
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "client_fixture.h"
#include "mock_server.h"

SUITE(misbehaving_servers);

#define ANSWER       "*1\r\n:42\r\n"
#define PROBE_PASSED "*0\r\n"

/* The mock's replies to a call, to a probe and to a discovery query. */
static const char *_Atomic call_reply = ANSWER;
static const char *_Atomic probe_reply = PROBE_PASSED;
static const char *_Atomic discovery_reply;
static atomic_int call_count, probe_count;
static atomic_uint delay_us;

static const char *scripted_reply(const redisReply *command)
{
    usleep(delay_us);
    if (IS_COMMAND(command, "CLUSTER") || IS_COMMAND(command, "SENTINEL"))
        return discovery_reply;
    if (IS_COMMAND(command, "AUTH") || IS_COMMAND(command, "ASKING"))
        return "+OK\r\n";
    if (IS_PROBE(command)) {
        probe_count++;
        return probe_reply;
    }
    call_count++;
    return call_reply;
}

static const char *repeated(const char *start, const char *part, size_t times)
{
    static char texts[4][600000];
    static size_t used;
    char *text = texts[used++], *end = stpcpy(text, start);

    while (times-- > 0)
        end = stpcpy(end, part);
    return text;
}

static PRINTF_LIKE(1, 2) const char *text_of(const char *format, ...)
{
    static char texts[16][256];
    static size_t used;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(texts[used], sizeof texts[0], format, arguments);
    va_end(arguments);
    return texts[used++];
}

/* A slot map in which one node owns every slot. `endpoint` is its host, encoded as RESP. */
static const char *map_of(const char *endpoint, int port)
{
    return text_of("*1\r\n*3\r\n:0\r\n:16383\r\n*2\r\n%s\r\n:%d\r\n", endpoint, port);
}

Test(misbehaving_servers, garbage_loses_the_call_and_the_connection)
{
    const char *garbage[] = {
        NULL,
        "HTTP/1.1 400 Bad Request\r\n\r\n",
        ":12x\r\n",
        "$-7\r\n",
        "*2000000000\r\n",
        ">1\r\n:1\r\n",
        repeated("", "*1\r\n", 100000),
        repeated("+", "endless ", 50000),
        repeated("$2000000000\r\n", "endless ", 50000),
    };

    open_client("url = redis://127.0.0.1:%d", mock_start("127.0.0.1", scripted_reply));
    for (size_t i = 0; i < COUNT_OF(garbage); i++) {
        await_health(REDIS_UP);
        call_reply = garbage[i];
        cr_assert_eq(result_of_add("key"), REDIS_LOST, "number %zu", i);
        cr_assert_eq(fixture.reconnects, i);
    }
    cr_assert_null(strstr(fixture.log, "timed out"));
}

Test(misbehaving_servers, a_malformed_reply_rejects_only_its_call)
{
    const char *replies[] = {
        ":1\r\n",
        "+OK\r\n",
        "*-1\r\n",
        "-\r\n",
        "-\x1b[2J\xff\r\n",
        "*2\r\n:1\r\n$1\r\n2\r\n",
        "*1\r\n*1\r\n:1\r\n",
        "-NOSCRIPT not even with EVAL\r\n",
        "-MOVED 1 127.0.0.1:1\r\n",
        repeated("*26\r\n", ":1\r\n", REDIS_NUMBERS_MAX + 1),
    };
    int port = mock_start("127.0.0.1", scripted_reply);

    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        open_client("url = redis://127.0.0.1:%d", port);
        call_reply = replies[i];
        cr_assert_eq(result_of_add("key"), REDIS_REJECTED, "number %zu", i);
        call_reply = ANSWER;
        cr_assert_eq(must_add("key"), 42);
    }
}

Test(misbehaving_servers, an_unsolicited_reply_drops_the_connection)
{
    call_reply = ANSWER ANSWER;
    open_client("url = redis://127.0.0.1:%d", mock_start("127.0.0.1", scripted_reply));
    cr_assert_eq(must_add("key"), 42);
    WORK_UNTIL(fixture.reconnects == 1);
}

Test(misbehaving_servers, an_error_that_repeats_the_password_is_not_shown)
{
    probe_reply = "-ERR you said 'open-s3sa...'\r\n";
    open_client("url = redis://:open-s3same@127.0.0.1:%d", mock_start("127.0.0.1", scripted_reply));
    await_health(REDIS_DOWN);
    cr_assert(strstr(fixture.log, "contains the password") && !strstr(fixture.log, "s3sa"));
}

Test(misbehaving_servers, a_server_that_is_loading_opens_the_breaker)
{
    open_client("url = redis://127.0.0.1:%d", mock_start("127.0.0.1", scripted_reply));
    await_health(REDIS_UP);
    call_reply = probe_reply = "-LOADING Redis is loading the dataset in memory\r\n";
    cr_assert_eq(result_of_add("key"), REDIS_REJECTED);
    await_health(REDIS_DOWN);
    probe_reply = PROBE_PASSED;
    await_health(REDIS_UP);
}

Test(misbehaving_servers, a_server_that_is_always_too_slow_does_not_flap)
{
    delay_us = 200000;
    open_client("url = redis://127.0.0.1:%d\ntimeout = 20ms",
                mock_start("127.0.0.1", scripted_reply));
    await_health(REDIS_DOWN);

    int lines_before = fixture.log_lines;
    WORK_UNTIL(probe_count >= 4);
    cr_assert_eq(fixture.log_lines, lines_before, "%s", fixture.log);
    delay_us = 0;
    await_health(REDIS_UP);
}

Test(misbehaving_servers, a_malformed_slot_map_is_ignored)
{
    int port = mock_start("127.0.0.1", scripted_reply);
    const char *node = text_of("*2\r\n$9\r\n127.0.0.1\r\n:%d\r\n", port);
    const char *maps[] = {
        ":1\r\n",
        "*0\r\n",
        "*1\r\n*2\r\n:0\r\n:16383\r\n",
        "*1\r\n*3\r\n:0\r\n:16383\r\n*1\r\n$0\r\n\r\n",
        text_of("*1\r\n*3\r\n:0\r\n:16384\r\n%s", node),
        text_of("*1\r\n*3\r\n:-1\r\n:16382\r\n%s", node),
        text_of("*1\r\n*3\r\n:9\r\n:8\r\n%s", node),
        text_of("*2\r\n*3\r\n:0\r\n:16383\r\n%s*3\r\n:0\r\n:0\r\n%s", node, node),
        map_of(":5", port),
        map_of("$1\r\n?", port),
        map_of("$9\r\n127.0.0.1", port + 65536),
        map_of("$9\r\n/tmp/sock", 0),
    };

    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        discovery_reply = maps[i];
        open_client("url = redis+cluster://127.0.0.1:%d", port);
        cr_assert_eq(result_of_add("key"), REDIS_LOST, "number %zu", i);
    }
    cr_assert_eq(probe_count, 0);
}

Test(misbehaving_servers, a_malformed_sentinel_reply_is_ignored)
{
    const char *answers[] = {":1\r\n", "*1\r\n$1\r\na\r\n", "*2\r\n:1\r\n:2\r\n",
                             "*2\r\n$9\r\n127.0.0.1\r\n$1\r\n0\r\n",
                             "*2\r\n$3\r\na b\r\n$1\r\n1\r\n"};
    int port = mock_start("127.0.0.1", scripted_reply);

    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        discovery_reply = answers[i];
        open_client("url = redis+sentinel://127.0.0.1:%d/name", port);
        await_health(REDIS_DOWN);
        cr_assert(strstr(fixture.log, "unexpected reply format"), "%s", fixture.log);
    }
}

static const char *new_node_reply(const redisReply *command)
{
    if (IS_COMMAND(command, "PING") || IS_COMMAND(command, "ASKING"))
        return "+OK\r\n";
    return IS_COMMAND(command, "CLUSTER") ? discovery_reply : "*1\r\n:7\r\n";
}

static void expect_redirects_to_work(const char *host, const char *url_host)
{
    int port = mock_start(host, scripted_reply), other = mock_start(host, new_node_reply);
    if (port == 0)
        cr_skip_test("there is no IPv6");

    const char *maps[] = {map_of("$-1", port), map_of("$0\r\n", port),
                          map_of(text_of("$%zu\r\n%s", strlen(host), host), port)};
    const char *redirects[] = {text_of("-MOVED 12539 :%d\r\n", other),
                               text_of("-ASK 12539 %s:%d\r\n", host, other),
                               text_of("-MOVED 12539 %s:%d\r\n", url_host, other)};
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        discovery_reply = maps[i];
        call_reply = redirects[i];
        open_client("url = redis+cluster://%s:%d", url_host, port);
        cr_assert_eq(must_add("key"), 7);
    }
}

Test(misbehaving_servers, an_empty_endpoint_means_the_host_that_sent_it)
{
    expect_redirects_to_work("127.0.0.1", "127.0.0.1");
}

Test(misbehaving_servers, a_cluster_may_be_on_ipv6)
{
    expect_redirects_to_work("::1", "[::1]");
}

Test(misbehaving_servers, endless_and_malformed_redirects_reject_the_call)
{
    int port = mock_start("127.0.0.1", scripted_reply);
    const struct {
        const char *reply;
        int attempts;
    } cases[] = {
        {text_of("-MOVED 12539 :%d\r\n", port), 16},
        {text_of("-ASK 12539 :%d\r\n", port), 16},
        {"-TRYAGAIN later\r\n", 16},
        {text_of("-MOVED 16384 :%d\r\n", port), 1},
        {"-MOVED 1 127.0.0.1:0\r\n", 1},
        {"-MOVED 1\r\n", 1},
        {"-ASK \r\n", 1},
    };

    discovery_reply = map_of("$-1", port);
    open_client("url = redis+cluster://127.0.0.1:%d", port);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        call_count = 0;
        call_reply = cases[i].reply;
        cr_assert_eq(result_of_add("key"), REDIS_REJECTED, "number %zu", i);
        cr_assert_eq(call_count, cases[i].attempts, "number %zu", i);
    }
}

Test(misbehaving_servers, the_slots_of_a_dead_node_are_followed_to_their_new_owner)
{
    int port = mock_start("127.0.0.1", scripted_reply);

    discovery_reply = map_of("$-1", test_redis_reserve_port());
    open_client("url = redis+cluster://127.0.0.1:%d", port);
    await_health(REDIS_DOWN);
    discovery_reply = map_of("$-1", port);
    await_health(REDIS_UP);
    cr_assert_eq(must_add("key"), 42);
}

Test(misbehaving_servers, a_redirected_probe_is_not_an_error)
{
    int port = mock_start("127.0.0.1", scripted_reply);

    discovery_reply = map_of("$-1", port);
    probe_reply = text_of("-ASK 1 :%d\r\n", port);
    open_client("url = redis+cluster://127.0.0.1:%d", port);
    cr_assert_eq(must_add("key"), 42);
    cr_assert_eq(fixture.errors, 0);
}
