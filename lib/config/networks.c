#include "config/networks.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config/list_file.h"

/* 2000::/3 is all of IPv6's public space. */
#define INTERNET_PREFIX_BITS 3

bool network_read(struct span text, struct network *network)
{
    size_t slash = span_find(text, '/');
    struct address address = address_read(span_head(text, slash));
    unsigned written_bits = span_find(text, ':') < slash ? IPV6_BITS : IPV4_BITS;
    uint64_t bits = written_bits;

    if (span_is(text, "unix") || span_is(text, "unix:")) {
        *network = (struct network){{FAMILY_UNIX, {0}}, 0};
        return true;
    }
    if (address.family == FAMILY_NONE ||
        (slash < text.length && !span_read_number(span_tail(text, slash + 1), written_bits, &bits)))
        return false;

    unsigned mapped_prefix_bits = written_bits - address_bits(&address);
    if (bits < mapped_prefix_bits)
        return false;
    network->bits = (uint8_t)(bits - mapped_prefix_bits);
    network->first = address_masked(address, network->bits);
    return true;
}

struct formatted format_network(const struct network *network)
{
    struct formatted out;

    *address_put(out.text, &network->first, network->bits) = '\0';
    return out;
}

/* Like 10.0.0.0 or 2001:db8::, which no host is likely to have. */
static bool ends_in_zeros(const struct address *address)
{
    return network_contains(&(struct network){*address, (uint8_t)(address_bits(address) / 2)},
                            address);
}

static void warn_about_network(const struct source *source, const struct entry *word,
                               const struct network *network)
{
    size_t slash = span_find(word->value, '/');
    struct address written = address_read(span_head(word->value, slash));

    if (network->first.family == FAMILY_UNIX)
        return;
    if (network->bits <= INTERNET_PREFIX_BITS)
        warn_entry(source, word,
                   "covers much or all of the Internet, so anyone there can avoid the limits; list "
                   "only the addresses that you trust");
    else if (memcmp(&written, &network->first, sizeof written) != 0)
        warn_entry(source, word, "covers all of %s; write that, or use a longer prefix",
                   format_network(network).text);
    else if (slash == word->value.length && ends_in_zeros(&written))
        warn_entry(source, word, "is a single address; add a prefix length if you mean a range");
}

/* "10.0.0.0/8 ; 192.168.0.0/16". A comment may well name an address that the list covers. */
static void warn_about_networks_in_comment(const struct source *source, const struct entry *entry,
                                           const struct networks *networks)
{
    struct span comment = span_trim(entry_comment(source, entry)), rest = comment;
    bool is_lost = false;

    for (struct span word; (word = span_word(&rest, ",")).length > 0;) {
        struct network network;
        if (!network_read(word, &network))
            return;
        is_lost |= !networks_contain(networks, &network.first);
    }
    if (is_lost)
        warn_at(source, entry->line,
                "%s is a comment, so it is not in %s; separate addresses with commas",
                format_quoted(comment).text, entry->key);
}

static bool add_network(const struct source *source, const struct entry *word,
                        struct networks *networks)
{
    struct network network;

    if (!network_read(word->value, &network))
        return fail_entry(source, word,
                          "is not an IP address or CIDR range; write 192.0.2.7, 10.0.0.0/8, "
                          "2001:db8::/32%s",
                          source->may_name_files ? ", unix or file:PATH" : " or unix");
    warn_about_network(source, word, &network);

    /* The list is full whenever its count is a power of two. */
    if ((networks->count & (networks->count - 1)) == 0) {
        struct network *grown = realloc(networks->list, (2 * networks->count + 1) * sizeof *grown);
        if (!grown)
            return fail_out_of_memory(source->error);
        networks->list = grown;
    }
    networks->list[networks->count++] = network;
    return true;
}

/* A published list may have a comment right after a network, as in "192.0.2.0/24;SBL1". */
static bool add_lines(const struct source *file, const char *key, struct networks *networks)
{
    struct span rest = file->text;

    for (unsigned number = 1; rest.length > 0; number++) {
        struct span line = list_take_line(&rest);

        for (line = span_head(line, span_find_any(line, "#;")); !list_is_blank(line);) {
            struct entry word = {key, list_take_field(&line, " \t,"), number};
            if (word.value.length > 0 && !add_network(file, &word, networks))
                return false;
        }
    }
    return true;
}

/* A relative path starts at the policy file's folder. */
static bool find_file(const struct source *source, const struct entry *entry, char path[PATH_MAX])
{
    struct span name = span_unquoted(span_trim(span_tail(entry->value, strlen("file:"))));
    const char *slash = strrchr(source->name, '/');
    bool is_relative = name.length > 0 && name.start[0] != '/';
    int folder_length = is_relative && slash ? (int)(slash + 1 - source->name) : 0;

    if (name.length == 0 || (is_relative && strcmp(source->name, TEXT_SOURCE_NAME) == 0))
        return fail_entry(source, entry, "needs a whole path, like file:/etc/ratemap/office.txt");
    return snprintf(path, PATH_MAX, "%.*s%.*s", folder_length, source->name, (int)name.length,
                    name.start) < PATH_MAX ||
           fail_entry(source, entry, "is too long; a path has at most %d bytes", PATH_MAX - 1);
}

static bool add_file(const struct source *source, const struct entry *entry,
                     struct networks *networks)
{
    static const struct source_kind kind = {"read", "list", (size_t)8 * 1024 * 1024};
    size_t earlier_count = networks->count;
    char path[PATH_MAX], *storage;
    struct source file;
    ratemap_error cause;

    if (!find_file(source, entry, path))
        return false;

    bool ok = source_from_file(&file, &kind, path, &storage, &cause);
    file.warnings = source->warnings;
    ok = ok && add_lines(&file, entry->key, networks);
    free(storage);
    if (ok && networks->count == earlier_count)
        warn_entry(source, entry, "lists no network; write one on each line");
    return ok || fail_at(source, entry->line, "%s", cause.message);
}

/* A path may have spaces, so only a comma ends it. */
static bool add_item(const struct source *source, struct entry item, struct networks *networks)
{
    for (struct span rest = item.value; (item.value = span_word(&rest, "")).length > 0;) {
        if (source->may_name_files &&
            span_take(&(struct span){item.value.start, item.value.length}, "file:")) {
            item.value.length = (size_t)(rest.start + rest.length - item.value.start);
            return add_file(source, &item, networks);
        }
        if (!add_network(source, &item, networks))
            return false;
    }
    return true;
}

bool entry_networks(const struct source *source, const struct entry *entry,
                    struct networks *networks)
{
    struct span rest = entry->value;

    *networks = (struct networks){0};
    if (entry->line == 0 || span_is(entry->value, "none"))
        return true;
    if (span_word(&rest, ",").length == 0)
        return fail_entry(source, entry, "has no address; write them like 10.0.0.0/8, ::1");
    for (rest = entry->value; rest.length > 0;) {
        if (!add_item(source, (struct entry){entry->key, span_cut(&rest, ','), entry->line},
                      networks))
            return false;
    }
    if (!networks_finish(networks))
        return fail_out_of_memory(source->error);
    warn_about_networks_in_comment(source, entry, networks);
    return true;
}

void networks_print(struct string_builder *out, const void *networks)
{
    const struct networks *set = networks;

    for (size_t i = 0; i < set->count; i++)
        string_add(out, "%s%s", i > 0 ? ", " : "", format_network(&set->list[i]).text);
}
