/* Passwords, fetched from where the settings say that they are. */
#pragma once

#include "config/redis_settings.h"

/* A cloud's access token can be this long. */
#define PASSWORD_MAX 4096

struct password {
    char text[PASSWORD_MAX + 1];
};

/* `key` is the secret's name in the policy file. With no secret, the password is empty. */
bool password_fetch(struct password *password, const struct redis_secret *secret, const char *key,
                    ratemap_error *fault);

void password_erase(struct password *password);

/* Whether `text` has the password in it, even cut short. */
bool password_appears_in(const struct password *password, struct span text);
