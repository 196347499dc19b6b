/* Validating a catalog's contents. A correct checksum only shows that it was written completely. */
#pragma once

#include "region/catalog.h"

/* Fails with RATEMAP_ERR_VERSION for something that a later release may have added, and with
 * RATEMAP_ERR_DAMAGED for something that no release could have written. */
bool revision_validate(struct revision revision, const char *path, ratemap_error *error);
