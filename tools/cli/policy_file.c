#include "policy_file.h"

#include "output.h"

ratemap *open_policy_file(const struct arguments *arguments, uint64_t flags)
{
    ratemap_options options = {sizeof options, arguments->options[OPTION_CONFIG], NULL, flags};
    ratemap_error error;
    ratemap *map = ratemap_open_with(&options, &error);

    if (!map)
        print_lib_error(&error);
    return map;
}

void warn_if_file_differs(ratemap *map)
{
    if (ratemap_differs(map))
        print_error(
            "note: the policy file differs from the live policies, which were used instead; "
            "run `ratemap apply --dry-run` to see the differences");
}
