#include "base/address.h"

#include <arpa/inet.h>

#include "base/digits.h"

#define IPV6_GROUPS 8

static struct address from_ipv4(const void *bytes)
{
    struct address address = {FAMILY_IPV4, {0}};

    memcpy(address.bytes, bytes, IPV4_BITS / 8);
    return address;
}

static struct address from_ipv6(const void *bytes)
{
    static const uint8_t mapped[12] = {[10] = 0xff, 0xff};
    struct address address = {FAMILY_IPV6, {0}};

    if (memcmp(bytes, mapped, sizeof mapped) == 0)
        return from_ipv4((const char *)bytes + sizeof mapped);
    memcpy(address.bytes, bytes, sizeof address.bytes);
    return address;
}

struct address address_of_socket(const struct sockaddr *socket)
{
    if (socket->sa_family == AF_INET)
        return from_ipv4((const char *)socket + offsetof(struct sockaddr_in, sin_addr));
    if (socket->sa_family == AF_INET6)
        return from_ipv6((const char *)socket + offsetof(struct sockaddr_in6, sin6_addr));
    return (struct address){socket->sa_family == AF_UNIX ? FAMILY_UNIX : FAMILY_NONE, {0}};
}

struct address address_read(struct span text)
{
    char whole[INET6_ADDRSTRLEN];
    uint8_t bytes[IPV6_BITS / 8];

    if (span_copy(whole, sizeof whole, text) && strlen(whole) == text.length) {
        if (inet_pton(AF_INET, whole, bytes) == 1)
            return from_ipv4(bytes);
        if (inet_pton(AF_INET6, whole, bytes) == 1)
            return from_ipv6(bytes);
    }
    return (struct address){FAMILY_NONE, {0}};
}

static bool is_port(struct span text)
{
    uint64_t port;
    return text.length == 0 ||
           (text.start[0] == ':' && span_read_number(span_tail(text, 1), UINT16_MAX, &port));
}

struct address address_read_hop(struct span text)
{
    size_t colon = span_find(text, ':');

    if (text.length > 0 && text.start[0] == '[') {
        size_t end = span_find(text, ']');
        if (end < text.length && is_port(span_tail(text, end + 1)))
            text = span_tail(span_head(text, end), 1);
    } else if (is_port(span_tail(text, colon))) {
        return address_read(span_head(text, colon));
    }
    return address_read(span_head(text, span_find(text, '%')));
}

unsigned address_bits(const struct address *address)
{
    if (address->family == FAMILY_IPV4)
        return IPV4_BITS;
    return address->family == FAMILY_IPV6 ? IPV6_BITS : 0;
}

struct address address_masked(struct address address, unsigned bits)
{
    for (unsigned at = bits / 8; at < sizeof address.bytes; at++)
        address.bytes[at] &= (uint8_t)(at == bits / 8 ? 0xff00U >> bits % 8 : 0);
    return address;
}

static char *put_ipv4(char *out, const uint8_t *bytes)
{
    for (int i = 0; i < IPV4_BITS / 8; i++) {
        if (i > 0)
            *out++ = '.';
        if (bytes[i] >= 100)
            *out++ = (char)('0' + bytes[i] / 100);
        if (bytes[i] >= 10)
            *out++ = (char)('0' + bytes[i] / 10 % 10);
        *out++ = (char)('0' + bytes[i] % 10);
    }
    return out;
}

/* RFC 5952: "::" stands for the first of the longest runs of two or more zero groups. */
static char *put_ipv6(char *out, const uint8_t *bytes)
{
    unsigned groups[IPV6_GROUPS];
    size_t gap_start = 0, gap_end = 0;

    for (size_t i = 0, run = 0; i < IPV6_GROUPS; i++) {
        groups[i] = (unsigned)bytes[2 * i] << 8 | bytes[2 * i + 1];
        run = groups[i] == 0 ? run + 1 : 0;
        if (run >= 2 && run > gap_end - gap_start) {
            gap_end = i + 1;
            gap_start = gap_end - run;
        }
    }
    for (size_t i = 0; i < IPV6_GROUPS; i++) {
        if (i < gap_start || i >= gap_end)
            out = put_number(i == 0 || i == gap_end ? out : put_text(out, ":"), groups[i], 16);
        else if (i == gap_start)
            out = put_text(out, "::");
    }
    return out;
}

char *address_put(char *out, const struct address *address, unsigned bits)
{
    if (address->family == FAMILY_IPV4)
        out = put_ipv4(out, address->bytes);
    else if (address->family == FAMILY_IPV6)
        out = put_ipv6(out, address->bytes);
    else
        out = put_text(out, "unix");
    return bits < address_bits(address) ? put_decimal(put_text(out, "/"), bits) : out;
}
