/* `ratemap verify`: checks the live region for corruption. */
#include <inttypes.h>
#include <stdio.h>

#include "arguments.h"
#include "json.h"
#include "output.h"

static void print_fault(const ratemap_fault *fault, void *unused)
{
    (void)unused;
    printf("%s: %s (%s: %" PRIu64 ")\n", fault->policy, fault->summary, fault->kind, fault->count);
}

static void append_fault(const ratemap_fault *fault, void *list)
{
    json_object *object = json_append_object(list);

    json_add_text(object, "policy", fault->policy);
    json_add_text(object, "kind", fault->kind);
    json_add_text(object, "summary", fault->summary);
    json_add_count(object, "count", fault->count);
}

/* Corruption that makes the open fail is reported as a fault too. */
static ratemap_error inspect(const struct arguments *arguments, json_object *faults)
{
    ratemap_options options = {sizeof options, arguments->options[OPTION_CONFIG], NULL,
                               RATEMAP_OPEN_ATTACH_ONLY};
    ratemap_error error;
    ratemap *map = ratemap_open_with(&options, &error);

    if (map)
        ratemap_verify(map, faults ? append_fault : print_fault, faults, &error);
    ratemap_close(map);
    if (faults && error.code == RATEMAP_ERR_DAMAGED && json_object_array_length(faults) == 0)
        append_fault(&(ratemap_fault){NULL, "region", error.message, 1}, faults);
    return error;
}

static int verify(const struct arguments *arguments)
{
    json_object *faults = arguments->options[OPTION_JSON] ? json_object_new_array() : NULL;
    ratemap_error error = inspect(arguments, faults);
    bool is_consistent = error.code == RATEMAP_OK;

    if (faults && (is_consistent || error.code == RATEMAP_ERR_DAMAGED)) {
        json_object *object = json_object_new_object();
        json_add_flag(object, "ok", is_consistent);
        json_object_object_add(object, "faults", json_object_get(faults));
        json_print(object);
    } else if (is_consistent) {
        puts("ok: no corruption found");
    }
    json_object_put(faults);
    fflush(stdout);
    return is_consistent || print_lib_error(&error) ? EXIT_OK : EXIT_ERROR;
}

const struct command verify_command = {
    .name = "verify",
    .synopsis = "-c FILE",
    .summary = "check the live region for corruption",
    .details = "Scans the whole region without changing it or interrupting checks. If it finds\n"
               "corruption or duplicate keys, it lists them and exits with 2.",
    .run = verify,
};
