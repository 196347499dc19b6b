/* TLS connections, with certificates that the openssl command creates for each test. */
#include <stdio.h>

#include "client_fixture.h"

SUITE(tls);

#define NEW_KEY "openssl req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"

static void run_in_scratch(const char *commands)
{
    char line[1024];

    snprintf(line, sizeof line, "cd %s && (%s) 2>log || ! cat log", scratch_path("."), commands);
    cr_assert_eq(system(line), 0, "this needs the openssl command: %s", commands);
}

static void create_authority(const char *name)
{
    char command[256];

    snprintf(command, sizeof command, NEW_KEY " -subj /CN=%s -keyout %s.key -out %s.crt", name,
             name, name);
    run_in_scratch(command);
}

static void create_certificate(const char *name, const char *alt_names)
{
    char command[512];

    snprintf(command, sizeof command,
             NEW_KEY " -CA ca.crt -CAkey ca.key -subj /CN=%s -keyout %s.key -out %s.crt"
                     " -addext subjectAltName=%s -addext basicConstraints=CA:FALSE",
             name, name, name, alt_names);
    run_in_scratch(command);
}

static struct test_redis_options tls_options(const char *alt_names, bool checks_clients,
                                             const char *more)
{
    static char config[512];

    create_authority("ca");
    create_certificate("server", alt_names);
    snprintf(config, sizeof config,
             "tls-cert-file %s\ntls-key-file %s\ntls-ca-cert-file %s\ntls-auth-clients %s\n%s",
             scratch_path("server.crt"), scratch_path("server.key"), scratch_path("ca.crt"),
             checks_clients ? "yes" : "no", more);
    return (struct test_redis_options){.config = config, .is_tls = true};
}

static struct test_redis *start_server(const char *alt_names, bool checks_clients)
{
    struct test_redis_options options = tls_options(alt_names, checks_clients, "");

    return test_redis_start(&options);
}

static void expect_connection_failure(const char *cause)
{
    cr_assert_eq(result_of_add("key"), REDIS_LOST);
    cr_assert(strstr(fixture.log, cause), "%s", fixture.log);
}

Test(tls, a_long_pipeline_works_and_the_client_reconnects_after_a_restart)
{
    static struct test_call calls[20000];
    struct test_redis *server = start_server("IP:127.0.0.1", false);
    char key[REDIS_KEY_MAX + 1] = "";

    open_client("url = %s\nca_file = %s", server->url, scratch_path("ca.crt"));
    await_health(REDIS_UP);

    /* Send more than the socket buffer holds, to cause partial writes. */
    memset(key, 'k', REDIS_KEY_MAX);
    test_redis_pause(server);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        send_add(&calls[i], key, 1);
        if (i % 1000 == 0)
            redis_client_work(fixture.client, 0);
    }
    test_redis_resume(server);
    await_calls();
    cr_assert_eq(calls[COUNT_OF(calls) - 1].call.numbers[0], (int64_t)COUNT_OF(calls));

    test_redis_restart(server);
    WORK_UNTIL(fixture.reconnects == 1);
    cr_assert_eq(must_add("key"), 1);
}

Test(tls, the_certificate_must_be_for_the_host_or_for_tls_name)
{
    struct test_redis *server = start_server("DNS:localhost,DNS:redis.test", false);
    const char *authority = scratch_path("ca.crt");

    open_client("url = rediss://localhost:%d\nca_file = %s", server->port, authority);
    cr_assert_eq(must_add("key"), 1);
    open_client("url = %s\nca_file = %s\ntls_name = redis.test", server->url, authority);
    cr_assert_eq(must_add("key"), 2);

    open_client("url = %s\nca_file = %s", server->url, authority);
    expect_connection_failure("IP address mismatch");
    open_client("url = rediss://localhost:%d\nca_file = %s\ntls_name = other.test", server->port,
                authority);
    expect_connection_failure("name mismatch");
}

Test(tls, an_unknown_authority_is_refused_until_its_file_is_replaced)
{
    struct test_redis *server = start_server("IP:127.0.0.1", false);

    open_client("url = %s", server->url);
    expect_connection_failure("check ca_file");
    create_authority("other");
    open_client("url = %s\nca_file = %s", server->url, scratch_path("other.crt"));
    expect_connection_failure("check ca_file");
    run_in_scratch("mv ca.crt other.crt");
    await_health(REDIS_UP);
}

Test(tls, a_client_certificate_is_presented)
{
    struct test_redis *server = start_server("IP:127.0.0.1", true);
    const char *authority = scratch_path("ca.crt");

    open_client("url = %s\nca_file = %s", server->url, authority);
    expect_connection_failure("cannot be used");
    create_certificate("client", "DNS:client.test");
    open_client("url = %s\nca_file = %s\ncert_file = %s\nkey_file = %s", server->url, authority,
                scratch_path("client.crt"), scratch_path("client.key"));
    cr_assert_eq(must_add("key"), 1);
    run_in_scratch("cat client.crt client.key >both.pem");
    open_client("url = %s\nca_file = %s\ncert_file = %s", server->url, authority,
                scratch_path("both.pem"));
    cr_assert_eq(must_add("key"), 2);
}

Test(tls, sentinels_can_use_tls)
{
    struct test_redis_options options = tls_options("IP:127.0.0.1", false, "tls-replication yes");
    struct test_sentinel group = test_sentinel_start(&options);

    open_client("url = %s\nca_file = %s", group.url, scratch_path("ca.crt"));
    cr_assert_eq(must_add("key"), 1);
}

Test(tls, one_name_serves_every_node_of_a_cluster)
{
    struct test_redis_options options = tls_options("DNS:redis.test", false, "tls-cluster yes");
    struct test_cluster cluster = test_cluster_start(&options);

    open_client("url = %s\nca_file = %s\ntls_name = redis.test", cluster.url,
                scratch_path("ca.crt"));
    await_health(REDIS_UP);
    cr_assert_eq(must_add("key"), 1);
}

Test(tls, a_file_that_cannot_be_used_is_named)
{
    struct test_redis *server = start_server("IP:127.0.0.1", false);

    open_client("url = %s\nca_file = %s", server->url, scratch_path("missing.crt"));
    expect_connection_failure("missing.crt: No such file");
    run_in_scratch("openssl pkey -in server.key -aes128 -passout pass:word -out locked.key");
    open_client("url = %s\nca_file = %s\ncert_file = %s\nkey_file = %s", server->url,
                scratch_path("ca.crt"), scratch_path("server.crt"), scratch_path("locked.key"));
    expect_connection_failure("locked.key as key_file");
}

Test(tls, a_hung_handshake_times_out_without_busy_waiting)
{
    struct test_redis *server = start_server("IP:127.0.0.1", false);
    int rounds = 0;

    test_redis_pause(server);
    open_client("url = %s\nca_file = %s\ntimeout = 50ms", server->url, scratch_path("ca.crt"));
    for (; redis_client_health(fixture.client) == REDIS_STARTING; rounds++)
        redis_client_work(fixture.client, NS_PER_MINUTE);
    cr_assert_lt(rounds, 10);
    cr_assert(strstr(fixture.log, "timed out after 1000 ms"));
}
