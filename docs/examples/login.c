/* Limits failed logins, as docs/how-to/brute-force.md describes. `map` is from
 * ratemap_open("login.ini", &error). */
#include <ctype.h>
#include <ratemap.h>
#include <string.h>

bool password_is_right(const char *account, const char *password); /* the application's */

/* Returns an HTTP status. */
int log_in(ratemap *map, const struct sockaddr *client, const char *name, const char *password)
{
    char address[RATEMAP_ADDRESS_KEY_SIZE], account[255];
    int address_len = ratemap_address_key(map, client, address);
    size_t account_len = strlen(name);

    if (address_len < 0 || account_len == 0 || account_len >= sizeof account)
        return 400;
    for (size_t i = 0; i <= account_len; i++)
        account[i] = (char)tolower((unsigned char)name[i]);

    ratemap_request limits[] = {
        {ratemap_find(map, "login.address"), address, (size_t)address_len, .cost = 1},
        {ratemap_find(map, "login.account"), account, account_len, .cost = 1},
    };
    int status = ratemap_check_all(limits, 2, NULL, NULL);
    if (status != RATEMAP_OK)
        return status == RATEMAP_DENIED ? 429 : 503;
    if (!password_is_right(account, password))
        return 401;
    for (size_t i = 0; i < 2; i++)
        ratemap_refund(limits[i].policy, limits[i].key, limits[i].key_len, 1, NULL);
    return 200;
}
