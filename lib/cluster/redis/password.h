/* Reads a password from the settings, a file or an environment variable. */
#pragma once

#include "config/redis_settings.h"

/* Long enough for a cloud provider's access token. */
#define PASSWORD_MAX 4096

struct password {
    char text[PASSWORD_MAX + 1];
};

/* `key` names the setting in errors. If no secret is configured, the password is empty. */
bool password_fetch(struct password *password, const struct redis_secret *secret, const char *key,
                    ratemap_error *fault);

void password_erase(struct password *password);

/* Whether `text` contains the password, even in truncated form. */
bool password_appears_in(const struct password *password, struct span text);
