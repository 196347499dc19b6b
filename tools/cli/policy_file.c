#include "policy_file.h"

#include "output.h"

ratemap *open_config(const struct arguments *arguments, uint64_t flags)
{
    ratemap_options options = {sizeof options, arguments->options[OPTION_CONFIG], NULL, flags};
    ratemap_error error;
    ratemap *map = ratemap_open_with(&options, &error);

    if (!map)
        complain_of(&error);
    return map;
}

void note_if_file_differs(ratemap *map)
{
    if (ratemap_differs(map))
        complain("note: the policy file differs from the live policies, which were used instead; "
                 "run `ratemap apply --dry-run` to see the differences");
}
