#include "records/names.h"

#include "base/address.h"

#define DIGEST_PREFIX "digest:"

static const char hex_digits[16] = "0123456789abcdef";

struct span digest_format(uint64_t fingerprint, char text[DIGEST_TEXT_SIZE])
{
    char *next = stpcpy(text, DIGEST_PREFIX);

    for (; next < text + DIGEST_TEXT_SIZE - 1; fingerprint <<= 4)
        *next++ = hex_digits[fingerprint >> 60];
    *next = '\0';
    return (struct span){text, DIGEST_TEXT_SIZE - 1};
}

bool digest_parse(struct span text, uint64_t *fingerprint)
{
    uint64_t value = 0;

    if (text.length != DIGEST_TEXT_SIZE - 1 ||
        memcmp(text.start, DIGEST_PREFIX, strlen(DIGEST_PREFIX)) != 0)
        return false;
    for (size_t i = strlen(DIGEST_PREFIX); i < text.length; i++) {
        const char *digit = memchr(hex_digits, text.start[i], sizeof hex_digits);
        if (!digit)
            return false;
        value = value << 4 | (uint64_t)(digit - hex_digits);
    }
    *fingerprint = value << 8;
    return true;
}

bool key_is_credential(struct span key, bool policy_has_credentials)
{
    struct span first_word = span_head(key, span_find(key, ' '));

    if (first_word.length < key.length &&
        (span_is(first_word, "bearer") || span_is(first_word, "basic")))
        return true;
    if (!policy_has_credentials)
        return digest_parse(key, &(uint64_t){0});

    struct span prefix = key, address = span_cut(&prefix, '/');
    return address_read(address).family == FAMILY_NONE ||
           (prefix.length > 0 && !span_read_number(prefix, IPV6_BITS, &(uint64_t){0}));
}
