/* Authentication: where passwords come from, and that they never reach the log. */
#include "client_fixture.h"

SUITE(passwords);

#define PASSWORD "s3same/open@%"

static struct test_redis *start_with_password(void)
{
    return test_redis_start(&(struct test_redis_options){.password = PASSWORD});
}

Test(passwords, a_password_may_be_in_the_url_a_setting_a_file_or_a_variable)
{
    struct test_redis *server = start_with_password();

    open_client("url = redis://:s3same%%2Fopen%%40%%25@127.0.0.1:%d", server->port);
    cr_assert_eq(must_add("key"), 1);
    open_client("url = %s\npassword = %s", server->url, PASSWORD);
    cr_assert_eq(must_add("key"), 2);
    open_client("url = %s\npassword_file = %s", server->url, write_text("secret", PASSWORD));
    cr_assert_eq(must_add("key"), 3);
    setenv("TEST_PASSWORD", PASSWORD, 1);
    open_client("url = %s\npassword_env = TEST_PASSWORD", server->unix_url);
    cr_assert_eq(must_add("key"), 4);
}

Test(passwords, a_byte_order_mark_and_trailing_newlines_are_ignored)
{
    const char *forms[] = {PASSWORD "\n", PASSWORD "\r\n", PASSWORD "\n\n",
                           "\xef\xbb\xbf" PASSWORD "\r\n"};
    struct test_redis *server = start_with_password();

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        open_client("url = %s\npassword_file = %s", server->url, write_text("secret", forms[i]));
        cr_assert_eq(must_add("key"), (int64_t)i + 1);
    }
}

Test(passwords, a_file_is_read_again_until_it_is_right)
{
    open_client("url = %s\npassword_file = %s", start_with_password()->url, scratch_path("secret"));
    await_log("cannot read the password file");
    write_text("secret", "s3same\nand more\n");
    await_log("must contain a password on one line");
    write_text("secret", "s3same-but-wrong\n");
    await_log("WRONGPASS");
    cr_assert_eq(redis_client_health(fixture.client), REDIS_DOWN);
    write_text("secret", PASSWORD);
    await_health(REDIS_UP);
    cr_assert_null(strstr(fixture.log, "s3same"));
}

Test(passwords, a_missing_or_unneeded_password_is_logged)
{
    open_client("url = %s", start_with_password()->url);
    await_log("NOAUTH");
    cr_assert_eq(redis_client_health(fixture.client), REDIS_DOWN);

    struct test_redis *open_server = test_redis_start(NULL);
    open_client("url = %s\npassword_env = s3same", open_server->url);
    await_log("password_env is unset or invalid");
    cr_assert_null(strstr(fixture.log, "s3same"));
    open_client("url = %s\npassword = s3same", open_server->url);
    await_log("AUTH failed");
}

Test(passwords, a_user_needs_only_the_script_and_its_commands)
{
    struct test_redis *server = test_redis_start(&(struct test_redis_options){
        .config = "user limiter on >s3same ~test:* +eval +evalsha +hget +hset +pexpire"});

    open_client("url = redis://limiter:s3same@127.0.0.1:%d", server->port);
    cr_assert_eq(must_add("test:key"), 1);
    cr_assert_eq(result_of_add("foreign"), REDIS_REJECTED);
    cr_assert_eq(must_add("test:key"), 2);

    /* The call must not run as the default user, who would be allowed to. */
    open_client("url = %s\nuser = limiter\npassword = wrong", server->url);
    cr_assert_eq(result_of_add("test:key"), REDIS_LOST);
    cr_assert_eq(sum_in(server, "test:key"), 2);
}

Test(passwords, an_error_that_quotes_auth_does_not_leak_the_password)
{
    struct test_redis *server =
        test_redis_start(&(struct test_redis_options){.config = "rename-command AUTH \"\""});

    open_client("url = %s\npassword = s3same", server->url);
    await_log("AUTH failed");
    cr_assert_null(strstr(fixture.log, "s3same"));
}
