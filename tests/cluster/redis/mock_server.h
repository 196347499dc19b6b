/* A server on a loopback port that says whatever a test likes. It runs on threads of its own. */
#pragma once

#include <hiredis.h>

/* Returns the bytes to send for a command, which is a list of words; or NULL to hang up. */
typedef const char *mock_answer(const redisReply *command);

/* Returns the port; or 0, if `host` is ::1 and there is no IPv6. */
int mock_start(const char *host, mock_answer *answer);

/* Whether it is EVALSHA or EVAL with a key and nothing more. */
#define IS_PROBE(command) ((command)->elements == 4)

#define IS_COMMAND(command, name) (strcmp((command)->element[0]->str, name) == 0)
