#include "permit_token.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "operation.h"
#include "output.h"

#define WORD_DIGITS ((size_t)16)

void json_add_permit(json_object *object, const ratemap_decision *each, size_t count)
{
    struct text_buffer token;
    const char *separator = "";

    if (ratemap_permit_count(each, count) == 0)
        return;
    text_buffer_open(&token);
    for (size_t i = 0; token.file && i < count; i++) {
        if (ratemap_permit_count(&each[i], 1) == 0)
            continue;
        fprintf(token.file, "%s%s:%016" PRIx64 "%016" PRIx64, separator,
                ratemap_policy_name(each[i].policy), each[i].permit.opaque[0],
                each[i].permit.opaque[1]);
        separator = ",";
    }
    if (text_buffer_close(&token))
        json_object_object_add(object, "permit", json_object_new_string(token.text));
    free(token.text);
}

/* Returns the rest of the token, or NULL. */
static const char *read_permit(const char *token, char name[RATEMAP_NAME_MAX + 1],
                               ratemap_permit *permit)
{
    size_t length = strcspn(token, ":,");

    if (length > RATEMAP_NAME_MAX || token[length] != ':' ||
        strspn(token + length + 1, "0123456789abcdef") != 2 * WORD_DIGITS)
        return NULL;
    snprintf(name, RATEMAP_NAME_MAX + 1, "%.*s", (int)length, token);
    token += length + 1;
    for (size_t i = 0; i < 2; i++, token += WORD_DIGITS) {
        char word[WORD_DIGITS + 1] = "";
        permit->opaque[i] = strtoull(memcpy(word, token, WORD_DIGITS), NULL, 16);
    }
    return *token == ',' || *token == '\0' ? token : NULL;
}

bool run_release(struct operation *operation)
{
    ratemap_decision each[RATEMAP_REQUESTS_MAX] = {0};
    const char *rest = operation->permit;
    size_t count = 0;

    do {
        char name[RATEMAP_NAME_MAX + 1];

        rest = count < RATEMAP_REQUESTS_MAX ? read_permit(rest, name, &each[count].permit) : NULL;
        if (!rest)
            return operation_fail(operation, RATEMAP_ERR_ARGUMENT,
                                  "the permit is not one that /check has given");
        if (!(each[count].policy = ratemap_find(operation->map, name)))
            return operation_fail(operation, RATEMAP_ERR_REMOVED,
                                  "the permit's policy \"%s\" does not exist", name);
        each[count++].allowed = true;
    } while (*rest++ == ',');

    int status = ratemap_release_all(each, count);
    if (status == RATEMAP_DENIED)
        operation_note(operation, "the permit had expired, or had already been released");
    json_add_flag(operation_result(operation), "released", status == RATEMAP_OK);
    return operation_check(operation, status);
}
