/* Keys are readable text, so that an operator can type them into `ratemap reset`. Two rules hold:
 *
 *   (A) Different values give different keys, unless they are spellings of one value. Parts are
 *       joined with "+". In a key with several parts, "+" and "%" within a part are escaped.
 *   (B) No value gives the key of another client's address, or the shared key "all". A value that
 *       could do so gets the prefix "=". For (A), so does a value that starts with "=".
 */
#include "http/key.h"

#include <string.h>

#include "handle/rcu.h"

/* The client's own address needs no prefix. nginx's $remote_addr gives such a value. */
static int quote(const struct client *client, unsigned ipv6_prefix, char *key, size_t length)
{
    char own[RATEMAP_KEY_MAX];

    if (client_key(client, ipv6_prefix, own) == (int)length && memcmp(own, key, length) == 0)
        return (int)length;
    if (length == RATEMAP_KEY_MAX)
        return RATEMAP_ERR_KEY;
    memmove(key + 1, key, length);
    key[0] = KEY_QUOTE;
    return (int)length + 1;
}

struct writer {
    char *key;
    size_t length; /* may be over RATEMAP_KEY_MAX */
};

static void put(struct writer *writer, char byte)
{
    if (writer->length < RATEMAP_KEY_MAX)
        writer->key[writer->length] = byte;
    writer->length++;
}

static bool is_verbatim(struct field field, bool escapes)
{
    struct span text = field.text;

    return (field.coding == CODING_NONE && !escapes) ||
           (span_find(text, '%') == text.length && span_find(text, '+') == text.length);
}

static void put_escaped(struct writer *writer, char byte, bool escapes)
{
    if (escapes && (byte == '+' || byte == '%')) {
        put(writer, '%');
        put(writer, '2');
        byte = byte == '+' ? 'B' : '5';
    }
    put(writer, byte);
}

/* Trims control characters too, as PHP's trim does. */
static void put_lowered(struct writer *writer, struct field field, bool escapes)
{
    size_t start = writer->length, end = start;

    while (field.text.length > 0 && end <= RATEMAP_KEY_MAX) {
        char byte = field_take(&field);
        bool is_space = (unsigned char)byte <= ' ';

        if (!is_space || end > start)
            put_escaped(writer, byte_to_lower(byte), escapes);
        end = is_space ? end : writer->length;
    }
    writer->length = end;
}

static void put_field(struct writer *writer, struct field field, bool escapes)
{
    if (is_verbatim(field, escapes)) {
        if (writer->length + field.text.length <= RATEMAP_KEY_MAX)
            memcpy(writer->key + writer->length, field.text.start, field.text.length);
        writer->length += field.text.length;
        return;
    }
    while (field.text.length > 0 && writer->length <= RATEMAP_KEY_MAX)
        put_escaped(writer, field_take(&field), escapes);
}

static int put_client(struct parsed_request *parsed, const struct key_part *part,
                      char key[RATEMAP_KEY_MAX])
{
    if (unlikely(parsed->client.fallback_cause))
        parsed->missing_part = part;
    if (likely(part->ipv4_prefix == 0))
        return client_key(&parsed->client, parsed->ipv6_prefix, key);
    return client_network_key(&parsed->client, part->ipv4_prefix,
                              part->ipv6_prefix ? part->ipv6_prefix : parsed->ipv6_prefix, key);
}

/* The route has matched, so the path has the segment. */
static struct span segment_at(struct span path, size_t index)
{
    while (index-- > 0)
        path_take_segment(&path);
    return span_tail(path_take_segment(&path), 1);
}

/* The header's name is unknown here, so only two schemes are recognized. */
static struct span with_usual_scheme(struct span value, char buffer[RATEMAP_KEY_MAX])
{
    struct span scheme = credentials_split(value).scheme;

    return span_is(scheme, "bearer") || span_is(scheme, "basic") ? spell_credentials(value, buffer)
                                                                 : value;
}

/* Returns false if the request is invalid. The field may point into `scratch`. */
static bool find_part(struct parsed_request *parsed, const struct key_part *part,
                      char scratch[RATEMAP_KEY_MAX], struct field *field)
{
    int length;

    field->coding = CODING_NONE;
    switch (part->kind) {
    case PART_IP:
        length = put_client(parsed, part, scratch);
        field->text = (struct span){scratch, length > 0 ? (size_t)length : 0};
        return true;
    case PART_ALL:
        field->text = span_of("all");
        return true;
    case PART_PATH:
        field->text = parsed->path.length > 0 ? parsed->path : span_of("/");
        return true;
    case PART_PARAM:
        field->text = segment_at(parsed->matched_path, part->segment);
        return true;
    case PART_ENTRY:
        field->text = span_from(parsed->entries[part->segment].value);
        if (field->text.length > 0 && field->text.length <= RATEMAP_KEY_MAX &&
            may_be_unusual_credentials(field->text))
            field->text = with_usual_scheme(field->text, scratch);
        return true;
    case PART_FORM:
    case PART_JSON:
        return body_find(&parsed->body, parsed->request, parsed->query, part, scratch, field);
    default:
        return field_find(parsed->request, parsed->query, part, scratch, field);
    }
}

static NEVER_INLINE int join_parts(struct parsed_request *parsed, const struct route_limit *limit,
                                   char key[RATEMAP_KEY_MAX])
{
    enum part_kind first = limit->parts[0].kind;
    struct writer writer = {key, 0};
    char scratch[RATEMAP_KEY_MAX];
    const struct key_part *missing = NULL;

    for (size_t i = 0; i < limit->part_count; i++) {
        struct field field;
        if (!find_part(parsed, &limit->parts[i], scratch, &field))
            return RATEMAP_ERR_KEY;
        if (i > 0)
            put(&writer, '+');

        size_t start = writer.length;
        if (limit->parts[i].is_lowered)
            put_lowered(&writer, field, limit->part_count > 1);
        else
            put_field(&writer, field, limit->part_count > 1);
        if (writer.length == start)
            missing = &limit->parts[i];
    }
    if (writer.length > RATEMAP_KEY_MAX)
        return RATEMAP_ERR_KEY;
    if (missing || writer.length == 0) {
        parsed->missing_part = missing;
        return client_key(&parsed->client, parsed->ipv6_prefix, key);
    }
    if (first != PART_IP && first != PART_ALL && key_needs_quote((struct span){key, writer.length}))
        return quote(&parsed->client, parsed->ipv6_prefix, key, writer.length);
    return (int)writer.length;
}

int key_build(struct parsed_request *parsed, const struct route_limit *limit,
              char key[RATEMAP_KEY_MAX])
{
    if (limit->part_count == 1 && limit->parts[0].kind == PART_IP)
        return put_client(parsed, &limit->parts[0], key);
    return join_parts(parsed, limit, key);
}

int key_by_client(const ratemap *map, const ratemap_http_request *request, char *key,
                  size_t value_length, const char **fallback_cause)
{
    struct http_settings http = map_http(map);
    struct client client;

    if (atomic_load(&map->cached.has_proxies)) {
        client_find(request, &map_read_lock(map)->routing, &client);
        urcu_bp_read_unlock();
    } else {
        client_find(request, NULL, &client);
    }
    if (unlikely(client.fallback_cause) && fallback_cause)
        *fallback_cause = client.fallback_cause;
    return value_length > 0 ? quote(&client, http.ipv6_prefix, key, value_length)
                            : client_key(&client, http.ipv6_prefix, key);
}

/* A comma may have come from the server's configuration. */
static NEVER_INLINE int key_respelled(const ratemap *map, const ratemap_http_request *request,
                                      struct span value, char key[RATEMAP_KEY_MAX])
{
    char buffer[RATEMAP_KEY_MAX];

    if (has_outer_tab(value))
        value = span_trim(value);
    if (may_be_joined(request, value))
        value = joined_without_copies(value);
    return key_as_spelled(map, request, with_usual_scheme(value, buffer), key, NULL);
}

int ratemap_http_key(const ratemap *map, const ratemap_http_request *request, ratemap_text value,
                     char key[RATEMAP_KEY_MAX])
{
    struct span text = span_from(value);

    if (unlikely(!map || !request_is_valid(request) || !key))
        return RATEMAP_ERR_ARGUMENT;
    if (unlikely(text.length > RATEMAP_KEY_MAX))
        return RATEMAP_ERR_KEY;
    map_refresh_if_stale(map);
    if (unlikely(may_need_respelling(request, text)))
        return key_respelled(map, request, text, key);
    return key_as_spelled(map, request, text, key, NULL);
}
