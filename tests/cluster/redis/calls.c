/* Calls to one healthy server. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client_fixture.h"
#include "cluster/redis/client_private.h"

SUITE(calls);

static struct test_call calls[20000];

static size_t count_answered(size_t count)
{
    size_t answered = 0;

    for (size_t i = 0; i < count; i++)
        answered += calls[i].ends == 1 && calls[i].result == REDIS_ANSWERED;
    return answered;
}

Test(calls, a_pipeline_runs_in_order_and_shares_its_writes)
{
    struct test_redis *server = connect_to_a_server("");
    size_t in_order = 0;

    for (size_t i = 0; i < COUNT_OF(calls); i++)
        send_add(&calls[i], "key", 1);
    await_calls();
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        in_order += calls[i].call.numbers[0] == (int64_t)i + 1;
    cr_assert_eq(count_answered(COUNT_OF(calls)), COUNT_OF(calls));
    cr_assert_eq(in_order, COUNT_OF(calls));
    cr_assert_lt(test_redis_info(server, "total_reads_processed:"),
                 (long long)COUNT_OF(calls) / 10);
    cr_assert_eq(fixture.errors + fixture.reconnects, 0);
}

Test(calls, calls_wait_for_the_first_connection)
{
    open_client("url = %s", test_redis_start(NULL)->url);
    cr_assert_eq(redis_client_health(fixture.client), REDIS_STARTING);
    cr_assert_eq(must_add("key"), 1);
    cr_assert_str_eq(fixture.log, "Redis is reachable\n");
}

Test(calls, numbers_and_special_characters_in_a_key_arrive_unchanged)
{
    struct test_redis *server = connect_to_a_server("");
    const char *key = "%s %b \" \\ *1";
    struct test_call *call = &calls[0];

    /* The reused call now holds the reply, 7, so it adds 7 again. */
    send_add(call, key, 7);
    await_calls();
    call->call.count = REDIS_NUMBERS_MAX;
    for (int i = 1; i < REDIS_NUMBERS_MAX; i++)
        call->call.numbers[i] = (i % 2 ? -1 : 1) * ((INT64_C(1) << 53) - i);
    cr_assert(redis_client_send(fixture.client, &call->call));
    WORK_UNTIL(call->ends == 2);

    cr_assert_eq(call->call.count, REDIS_NUMBERS_MAX);
    for (int i = 1; i < REDIS_NUMBERS_MAX; i++)
        cr_assert_eq(call->call.numbers[i], (i % 2 ? -1 : 1) * ((INT64_C(1) << 53) - i));
    cr_assert_eq(sum_in(server, key), 14);
}

Test(calls, script_flush_under_load_fails_no_call_and_repeats_none)
{
    struct test_redis *server = connect_to_a_server("");
    size_t count = 5000;

    for (size_t i = 0; i < count; i++) {
        send_add(&calls[i], "key", 1);
        if (i % 50 == 0) {
            redis_client_work(fixture.client, 0);
            test_redis_run(server, "SCRIPT FLUSH");
        }
    }
    await_calls();
    cr_assert_eq(count_answered(count), count);
    cr_assert_eq(sum_in(server, "key"), (long long)count);
    cr_assert_eq(fixture.errors, 0);
}

Test(calls, a_pipeline_loads_the_script_once)
{
    struct test_redis *server = connect_to_a_server("");

    test_redis_run(server, "SCRIPT FLUSH");
    test_redis_run(server, "CONFIG RESETSTAT");
    for (size_t i = 0; i < 100; i++)
        send_add(&calls[i], "key", 1);
    await_calls();
    cr_assert_eq(count_answered(100), 100);
    cr_assert_eq(test_redis_info(server, "cmdstat_eval:calls="), 1);
}

Test(calls, a_key_of_the_wrong_type_harms_no_other)
{
    struct test_redis *server = connect_to_a_server("");

    test_redis_run(server, "SET wrong text");
    for (int i = 1; i <= 20; i++) {
        cr_assert_eq(result_of_add("wrong"), REDIS_REJECTED);
        cr_assert_eq(must_add("right"), i);
    }
    cr_assert_eq(fixture.errors, 20);
    cr_assert(strstr(fixture.log, "WRONGTYPE"));
    cr_assert_eq(fixture.log_lines, 2, "%s", fixture.log);
}

Test(calls, a_result_that_is_not_an_array_is_rejected)
{
    connect_to_a_server("");
    send_add(&calls[0], "key", AMOUNT_FOR_TEXT);
    await_calls();
    cr_assert_eq(calls[0].result, REDIS_REJECTED);
    cr_assert_eq(must_add("key"), 1);
}

Test(calls, a_socket_and_a_database_are_used)
{
    struct test_redis *server = test_redis_start(NULL);

    open_client("url = %s?db=3", server->unix_url);
    cr_assert_eq(must_add("key"), 1);
    open_client("url = redis://localhost:%d/3", server->port);
    cr_assert_eq(must_add("key"), 2);
    cr_assert_eq(sum_in(server, "key"), 0);
}

Test(calls, nothing_runs_if_the_database_is_missing)
{
    struct test_redis *server = test_redis_start(NULL);

    open_client("url = %s/99", server->url);
    cr_assert_eq(result_of_add("key"), REDIS_LOST);
    cr_assert(strstr(fixture.log, "out of range"));
    cr_assert_eq(test_redis_number(server, "DBSIZE"), 0);
}

static void send_again(struct redis_call *call, enum redis_result result)
{
    if (result != REDIS_ANSWERED || call->numbers[0] < 100) {
        call->numbers[0] = 1;
        fixture.in_flight += redis_client_send(fixture.client, call);
    }
    fixture.in_flight--;
}

Test(calls, a_callback_may_send_but_not_while_the_client_is_freed)
{
    struct test_redis *server = connect_to_a_server("");

    send_add(&calls[0], "key", 1);
    calls[0].call.on_end = send_again;
    await_calls();
    cr_assert_eq(sum_in(server, "key"), 100);

    send_add(&calls[0], "key", 1);
    calls[0].call.on_end = send_again;
    send_add(&calls[1], "key", 1);
    redis_client_free(fixture.client);
    fixture.client = NULL;
    cr_assert_eq(fixture.in_flight, 0);
    cr_assert_eq(calls[1].result, REDIS_LOST);
}

Test(calls, an_idle_client_sleeps_until_its_next_probe)
{
    connect_to_a_server("");
    cr_assert_not(redis_client_is_busy(fixture.client));
    cr_assert_gt(redis_client_due_ns(fixture.client),
                 fixture.client->context.now_ns + NS_PER_SECOND);
    send_add(&calls[0], "key", 1);
    cr_assert(redis_client_is_busy(fixture.client));
}

static int option_of(int fd, int level, int name)
{
    int value = 0;
    socklen_t size = sizeof value;

    getsockopt(fd, level, name, &value, &size);
    return value;
}

Test(calls, a_socket_is_above_stdio_and_closed_on_exec)
{
    struct test_redis *server = test_redis_start(NULL);

    close(STDIN_FILENO);
    open_client("url = %s", server->url);
    await_health(REDIS_UP);

    int fd = fixture.client->topology.nodes[0]->connection.stream.fd;
    cr_assert_gt(fd, STDERR_FILENO);
    cr_assert(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    cr_assert(option_of(fd, IPPROTO_TCP, TCP_NODELAY) && option_of(fd, SOL_SOCKET, SO_KEEPALIVE));
}

Test(calls, a_copy_of_the_socket_neither_ends_the_connection_nor_keeps_it)
{
    struct test_redis *server = connect_to_a_server("");
    pid_t child = fork();

    if (child == 0) {
        redis_client_free(fixture.client);
        _exit(0);
    }
    cr_assert_eq(waitpid(child, NULL, 0), child);
    cr_assert_eq(must_add("key"), 1);

    cr_assert_geq(dup(fixture.client->topology.nodes[0]->connection.stream.fd), 0);
    redis_client_free(fixture.client);
    fixture.client = NULL;
    test_redis_await(server, "INFO clients", "connected_clients:1\r");
}
