#include "config/http_section.h"

#include <stdlib.h>

#include "base/url.h"
#include "config/networks.h"
#include "config/quantity.h"
#include "config/string_builder.h"

/* The usual size of a provider's IPv6 allocation. */
#define PROVIDER_PREFIX_BITS 32

enum {
    KEY_HEADERS,
    KEY_IPV6_PREFIX,
    KEY_TRUSTED_PROXIES,
    KEY_CLIENT_IP_HEADER,
    KEY_LOOSE_PATHS,
    KEY_BODY,
    KEY_CORS
};

const char *const header_set_names[] = {
    [0] = "none",
    [HEADERS_X_RATELIMIT] = "x-ratelimit",
    [HEADERS_IETF] = "ietf",
    [HEADERS_X_RATELIMIT | HEADERS_IETF] = "all",
};

const char *const refusal_body_names[] = {[REFUSAL_TEXT] = "text", [REFUSAL_JSON] = "json"};

const struct http_options default_http_options = {0};

static bool is_stored_text(const char *text, size_t size)
{
    return text[size - 1] == '\0' && span_is_printable(span_of(text));
}

bool http_options_are_valid(const struct http_options *options)
{
    return options->has_loose_paths <= 1 && options->refusal_body < COUNT_OF(refusal_body_names) &&
           is_stored_text(options->client_ip_header, sizeof options->client_ip_header) &&
           is_stored_text(options->cors, sizeof options->cors);
}

static bool read_proxies(const struct source *source, const struct entry *entry, char **text,
                         bool *has_any)
{
    struct networks proxies;
    bool ok = entry_networks(source, entry, &proxies) &&
              print_to_string(networks_print, &proxies, text, source->error);

    *has_any = proxies.count > 0;
    networks_free(&proxies);
    return ok;
}

static bool read_client_ip_header(const struct source *source, const struct entry *entry,
                                  bool has_proxies, struct http_options *options)
{
    if (entry->line == 0)
        return true;
    if (!is_name(entry->value))
        return fail_entry(source, entry,
                          "must be the name of one header, like X-Real-IP or CF-Connecting-IP");
    if (span_is(entry->value, "x-forwarded-for"))
        return true;
    if (!has_proxies)
        warn_entry(
            source, entry,
            "is never read, because only trusted proxies are believed; list the proxies that "
            "set it in trusted_proxies");
    return span_copy_lower(options->client_ip_header, sizeof options->client_ip_header,
                           entry->value);
}

/* Spells "https://app.example:443/" as a browser does, without the default port and the slash. */
static bool read_origin(struct span *origin)
{
    *origin = path_without_trailing_slashes(*origin);

    struct span rest = *origin, scheme = span_cut(&rest, ':');
    const char *port = span_is(scheme, "https") ? ":443" : span_is(scheme, "http") ? ":80" : "";

    if (scheme.length == 0 || !span_is_made_of(scheme, "+-.") || !span_take(&rest, "//") ||
        rest.length == 0 || !span_is_made_of(rest, ".-_:[]"))
        return false;
    if (rest.length > strlen(port) && span_is(span_tail(rest, rest.length - strlen(port)), port))
        origin->length -= strlen(port);
    return origin->length <= ORIGIN_BYTES_MAX;
}

static bool read_cors(const struct source *source, const struct entry *entry,
                      struct http_options *options)
{
    struct span rest = entry->value;
    size_t used = 0;

    if (entry->line == 0 || span_is(rest, "none"))
        return true;
    if (span_is(rest, "*"))
        return span_copy(options->cors, sizeof options->cors, rest);
    for (struct entry word = *entry;
         (word.value = span_word(&rest, ",")).length > 0 || used == 0;) {
        struct span origin = word.value;

        if (!read_origin(&origin))
            return fail_entry(source, &word,
                              "is not an origin; write it like https://app.example, with no path "
                              "or wildcard, or write * alone");
        if (used > 0)
            options->cors[used++] = ' ';
        if (!span_copy_lower(options->cors + used, sizeof options->cors - used, origin))
            return fail_entry(source, entry,
                              "is too long; the origins have at most %zu bytes in all",
                              sizeof options->cors - 1);
        used += origin.length;
    }
    return true;
}

static bool read_options(const struct source *source, const struct entry *entries, bool has_proxies,
                         struct http_options *options)
{
    enum flag loose_paths = FLAG_UNSET;
    size_t body = REFUSAL_TEXT;
    bool ok = read_client_ip_header(source, &entries[KEY_CLIENT_IP_HEADER], has_proxies, options) &&
              entry_flag(source, &entries[KEY_LOOSE_PATHS], &loose_paths) &&
              entry_choose(source, &entries[KEY_BODY], refusal_body_names,
                           COUNT_OF(refusal_body_names), &body) &&
              read_cors(source, &entries[KEY_CORS], options);

    options->has_loose_paths = loose_paths == FLAG_TRUE;
    options->refusal_body = (uint32_t)body;
    return ok;
}

bool read_http_section(struct ini *ini, struct http_settings *http, struct http_options *options,
                       char **trusted_proxies)
{
    size_t headers = http->headers;
    uint64_t prefix = http->ipv6_prefix;
    bool has_proxies;
    struct entry entries[] = {
        [KEY_HEADERS] = {.key = "headers"},
        [KEY_IPV6_PREFIX] = {.key = "ipv6_prefix"},
        [KEY_TRUSTED_PROXIES] = {.key = "trusted_proxies"},
        [KEY_CLIENT_IP_HEADER] = {.key = "client_ip_header"},
        [KEY_LOOSE_PATHS] = {.key = "loose_paths"},
        [KEY_BODY] = {.key = "body"},
        [KEY_CORS] = {.key = "cors"},
    };

    if (!ini_read_entries(ini, entries, COUNT_OF(entries)) ||
        !entry_choose(ini->source, &entries[KEY_HEADERS], header_set_names,
                      COUNT_OF(header_set_names), &headers) ||
        !entry_count(ini->source, &entries[KEY_IPV6_PREFIX], IPV6_BITS, &prefix) ||
        !read_proxies(ini->source, &entries[KEY_TRUSTED_PROXIES], trusted_proxies, &has_proxies) ||
        !read_options(ini->source, entries, has_proxies, options))
        return false;
    if (prefix < PROVIDER_PREFIX_BITS)
        warn_entry(
            ini->source, &entries[KEY_IPV6_PREFIX],
            "gives one key to all the IPv6 clients of several providers; write 48, 56 or 64");
    *http = (struct http_settings){(unsigned)headers, (unsigned)prefix};
    return true;
}
