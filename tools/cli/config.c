#include "config.h"

#include "../common/policy_file.h"
#include "text.h"

ratemap *open_config(const struct arguments *arguments, uint64_t flags)
{
    ratemap_error error;
    ratemap *map = policy_file_open(arguments->options[OPTION_CONFIG], flags, &error);

    if (!map)
        complain_of(&error);
    return map;
}

void note_if_file_differs(ratemap *map)
{
    if (ratemap_differs(map))
        complain("note: the file differs from the live policies, which were used; `ratemap apply "
                 "--dry-run` shows how");
}
