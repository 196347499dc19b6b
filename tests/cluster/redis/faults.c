/* The circuit breaker and reconnection, against a server that dies, hangs or rejects writes. */
#include "client_fixture.h"

SUITE(faults);

static struct test_call calls[3];

static void expect_open_breaker(const char *cause)
{
    await_health(REDIS_DOWN);
    cr_assert(strstr(fixture.log, cause), "%s", fixture.log);
    cr_assert_not(send_add(&calls[2], "key", 1));
}

Test(faults, a_killed_server_loses_its_calls_and_is_found_again)
{
    struct test_redis *server = connect_to_a_server("");

    test_redis_pause(server);
    send_add(&calls[0], "key", 1);
    redis_client_work(fixture.client, 0);
    test_redis_kill(server);
    expect_open_breaker("cannot be used");
    cr_assert(calls[0].ends == 1 && calls[0].result == REDIS_LOST);

    test_redis_restart(server);
    await_health(REDIS_UP);
    cr_assert_eq(must_add("key"), 1);
    cr_assert_eq(fixture.reconnects, 1);
}

Test(faults, an_absent_server_is_retried_with_backoff_and_logged_once)
{
    uint64_t start_ns = clock_steady(0);

    open_client("url = redis://127.0.0.1:%d", test_redis_reserve_port());
    cr_assert_eq(result_of_add("key"), REDIS_LOST);
    WORK_UNTIL(fixture.errors == 6);

    /* Five backoff delays, each at least half of 25 ms, 50 ms, 100 ms and so on. */
    cr_assert_geq(clock_steady(0) - start_ns, 25 * NS_PER_MS / 2 * 31);
    expect_open_breaker("Connection refused");
    cr_assert_eq(fixture.log_lines, 2, "%s", fixture.log);
}

Test(faults, an_idle_client_notices_a_hung_server)
{
    test_redis_pause(connect_to_a_server("timeout = 200ms"));
    expect_open_breaker("timed out after 200 ms");
}

/* With this timeout, the client keeps a silent connection for 4 s. */
Test(faults, a_short_pause_stalls_every_call_and_recovers_on_the_same_connection)
{
    struct test_redis *server = connect_to_a_server("timeout = 1s");

    test_redis_pause(server);
    send_add(&calls[0], "key", 1);
    work_for(100 * NS_PER_MS);
    cr_assert(send_add(&calls[1], "key", 1));
    expect_open_breaker("timed out after 1000 ms");
    cr_assert(calls[0].stalls == 1 && calls[1].stalls == 1 && fixture.in_flight == 2);

    test_redis_resume(server);
    await_health(REDIS_UP);
    cr_assert(calls[1].result == REDIS_ANSWERED && calls[1].call.numbers[0] == 2);
    cr_assert_eq(fixture.reconnects, 0);
}

Test(faults, a_hung_server_is_dropped_and_no_call_is_sent_twice)
{
    struct test_redis *server = connect_to_a_server("timeout = 250ms");

    test_redis_pause(server);
    send_add(&calls[0], "key", 1);
    await_calls();
    cr_assert(calls[0].stalls == 1 && calls[0].result == REDIS_LOST);

    test_redis_resume(server);
    await_health(REDIS_UP);
    cr_assert_leq(sum_in(server, "key"), 1);
    cr_assert_geq(fixture.reconnects, 1);
}

Test(faults, a_call_does_not_wait_out_a_hung_login)
{
    struct test_redis *server = test_redis_start(&(struct test_redis_options){.password = "word"});

    test_redis_pause(server);
    open_client("url = %s\npassword = word\ntimeout = 1s", server->url);
    cr_assert_eq(result_of_add("key"), REDIS_LOST);
    cr_assert(redis_client_is_busy(fixture.client), "it is still logging in");
    test_redis_resume(server);
    await_health(REDIS_UP);
    cr_assert_eq(sum_in(server, "key"), 0);
}

Test(faults, a_delay_in_the_client_does_not_count_as_a_timeout)
{
    struct test_redis *server = connect_to_a_server("timeout = 500ms");

    test_redis_pause(server);
    send_add(&calls[0], "key", 1);
    redis_client_work(fixture.client, 0);
    test_redis_resume(server);
    test_redis_await(server, "HGET key sum", "1");
    nanosleep(&(struct timespec){.tv_nsec = 600 * NS_PER_MS}, NULL);
    await_calls();
    cr_assert(calls[0].result == REDIS_ANSWERED && calls[0].stalls == 0);
}

Test(faults, a_server_out_of_memory_opens_the_breaker_until_it_has_room)
{
    struct test_redis *server = connect_to_a_server("");

    test_redis_run(server, "CONFIG SET maxmemory 1");
    cr_assert_eq(result_of_add("key"), REDIS_REJECTED);
    expect_open_breaker("OOM");
    WORK_UNTIL(fixture.errors >= 5);
    cr_assert_eq(fixture.reconnects, 0);

    test_redis_run(server, "CONFIG SET maxmemory 0");
    await_health(REDIS_UP);
    cr_assert_eq(must_add("key"), 1);
}

Test(faults, a_demoted_server_opens_the_breaker_until_it_is_promoted)
{
    struct test_redis *server = connect_to_a_server("");

    test_redis_run(server, "REPLICAOF 127.0.0.1 %d", test_redis_reserve_port());
    cr_assert_eq(result_of_add("key"), REDIS_REJECTED);
    expect_open_breaker("READONLY");

    test_redis_run(server, "REPLICAOF NO ONE");
    await_health(REDIS_UP);
    cr_assert_eq(must_add("key"), 1);
}
