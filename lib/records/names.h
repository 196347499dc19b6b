/* How a key is shown: as it is, or as a digest. */
#pragma once

#include "base/span.h"

#define DIGEST_TEXT_SIZE sizeof "digest:5f1c09a7be2d43"

/* The digest is the key's fingerprint. That depends on the region's secret, so nobody else can test
 * a guess against it. The text has a NUL after it. */
struct span digest_format(uint64_t fingerprint, char text[DIGEST_TEXT_SIZE]);
bool digest_parse(struct span text, uint64_t *fingerprint);

/* A key is a credential if it starts with a Bearer or Basic scheme, or could be mistaken for a
 * digest. In a policy whose keys are made from credentials, every key is, except for the addresses
 * of clients that sent none. */
bool key_is_credential(struct span key, bool policy_has_credentials);
