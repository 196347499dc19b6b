/* Whether a catalog can be relied on. A right checksum shows only that it was written whole. */
#pragma once

#include "region/catalog.h"

/* RATEMAP_ERR_VERSION if it has something that a later release may have added, and
 * RATEMAP_ERR_DAMAGED if none could have written it. */
bool revision_validate(struct revision revision, const char *path, ratemap_error *error);
