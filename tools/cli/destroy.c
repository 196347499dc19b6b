/* `ratemap destroy`: removes the region. */
#include "arguments.h"
#include "json.h"
#include "output.h"

static int destroy(const struct arguments *arguments)
{
    ratemap_error error;

    if (ratemap_destroy(arguments->options[OPTION_CONFIG], &error) != RATEMAP_OK) {
        print_lib_error(&error);
        return EXIT_ERROR;
    }
    if (arguments->options[OPTION_JSON]) {
        json_object *object = json_object_new_object();
        json_add_flag(object, "destroyed", true);
        json_print(object);
    }
    return EXIT_OK;
}

const struct command destroy_command = {
    .name = "destroy",
    .synopsis = "-c FILE",
    .summary = "remove the region and all its state",
    .details =
        "Removes the region named in the policy file. Processes that have it open get errors\n"
        "until they reopen it. A file that is not a ratemap region is never removed.",
    .run = destroy,
};
