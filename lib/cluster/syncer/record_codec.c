#include "cluster/syncer/record_codec.h"

#include "base/append.h"
#include "config/override.h"
#include "records/networks.h"

/* A host that is away for longer than this may bring back a record that has been cleared. */
#define TOMBSTONE_NS (31 * NS_PER_DAY)

#define SHARED_FLAGS (RECORD_UNLIMITED | RECORD_HIDES_KEY | RECORD_HAS_BURST | RECORD_AFTER_UNBAN)

static const char hex_digits[16] = "0123456789abcdef";

/* Regions that were loaded from one snapshot have the same secret, but not the same offset. */
static uint64_t origin_of(const struct region_view *region_view)
{
    const struct region *region = region_view->context.region;

    return low_bits(hash_checksum(region->secret, HASH_SECRET_BYTES) ^
                        shared_load(&region->header->clock_offset),
                    48);
}

static char *put_hex(char *out, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        *out++ = hex_digits[(unsigned char)bytes[i] >> 4];
        *out++ = hex_digits[bytes[i] & 0xf];
    }
    return out;
}

static char *put_field(char *out, uint64_t number)
{
    return put_decimal(put_text(out, " "), number);
}

static uint64_t redis_time_us(const struct record_codec *codec, uint64_t time_ns)
{
    return time_ns >= NO_END
               ? 0
               : max_u64((time_ns ? time_ns + (uint64_t)codec->skew_ns : 0) / NS_PER_US, 1);
}

static char *put_id(char *out, const struct region_view *region_view,
                    const struct record_data *data)
{
    const struct view *view = region_view_find_id(region_view, data->policy);

    out = put_text(put_text(put_decimal(out, data->type), ":"), view ? view->policy.name : "");
    return put_hex(put_text(out, ":"), data->key, data->key_length);
}

static char *put_cause(char *out, const struct region_view *region_view,
                       const struct record_data *data)
{
    bool has_cause = data->type == RATEMAP_RECORD_BAN && data->policy == 0 && data->ban.cause != 0;
    struct record_ref ref = has_cause
                                ? record_find_in(&region_view->records.current, data->ban.cause)
                                : (struct record_ref){0};
    struct record_data cause;

    return ref.head.slot && record_read(&ref, &cause) && record_is_shared(&cause)
               ? put_id(out, region_view, &cause)
               : put_text(out, "-");
}

char *record_encode(const struct record_codec *codec, struct pair head,
                    const struct record_data *data, char line[RECORD_LINE_BYTES])
{
    bool is_ban = data->type >= RATEMAP_RECORD_BAN;
    uint64_t end_ns = is_ban ? head.state : data->expires_ns;
    uint64_t kept_ns =
        is_automatic_ban(data) ? data->expires_ns : max_u64(end_ns, codec->now) + TOMBSTONE_NS;
    const struct limit *limit = &data->limit;
    uint64_t values[4] = {limit->count_micro, limit->period_ns, limit->burst_milli,
                          limit->queue_milli};
    char *out = put_id(line, codec->region_view, data);

    if (is_ban)
        memcpy(values, (uint64_t[4]){data->ban.step}, sizeof values);
    if (data->type == RATEMAP_RECORD_CREDIT)
        memcpy(values, (uint64_t[4]){data->credit.granted_milli, data->credit.id}, sizeof values);

    out = put_field(put_field(out, data->version >> 1), redis_time_us(codec, kept_ns));
    out = data->type == RATEMAP_RECORD_CREDIT ? put_field(out, data->credit.base_version)
                                              : put_text(out, " -1");
    out = put_text(put_field(out, origin_of(codec->region_view)), "/");
    out = put_decimal(put_text(put_decimal(out, data->version >> 1), "/"), values[0]);
    out = put_field(out, data->flags & SHARED_FLAGS);
    out = put_field(put_field(out, redis_time_us(codec, end_ns)),
                    redis_time_us(codec, data->expires_ns));
    for (size_t i = 0; i < COUNT_OF(values); i++)
        out = put_field(out, values[i]);
    out = put_hex(put_text(out, " x"), data->ban.text + data->key_length,
                  is_ban ? data->ban.reason_length : 0);
    return put_cause(put_text(out, " "), codec->region_view, data);
}

static bool read_hex(struct span text, char *bytes, size_t capacity, size_t *length)
{
    *length = text.length / 2;
    if (text.length % 2 != 0 || *length > capacity)
        return false;
    for (size_t i = 0; i < *length; i++) {
        const char *high = memchr(hex_digits, text.start[2 * i], sizeof hex_digits);
        const char *low = memchr(hex_digits, text.start[2 * i + 1], sizeof hex_digits);

        if (!high || !low)
            return false;
        bytes[i] = (char)((high - hex_digits) << 4 | (low - hex_digits));
    }
    return true;
}

/* The time 1 stands for a ban that has been lifted. */
static uint64_t region_time_ns(const struct record_codec *codec, uint64_t time_us)
{
    if (time_us <= 1 || time_us >= NO_END / NS_PER_US)
        return time_us == 1 ? 0 : NO_END;

    uint64_t time_ns = time_us * NS_PER_US - (uint64_t)codec->skew_ns;
    return time_ns <= NO_END ? time_ns : codec->skew_ns > 0 ? 0 : NO_END;
}

static bool read_network(const struct region *region, struct draft *draft)
{
    struct network network;

    memcpy(&network, draft->data.key, sizeof network);
    if (draft->data.type < RATEMAP_RECORD_BAN || draft->data.key_length != sizeof network ||
        address_bits(&network.first) == 0 || network.bits > address_bits(&network.first))
        return false;
    draft->fingerprint =
        record_fingerprint(network_fingerprint(region->secret, &network), 0, draft->data.type);
    return true;
}

/* `view` is set to NULL for a network. */
static bool read_id(const struct region_view *region_view, struct span id, struct draft *draft,
                    const struct view **view)
{
    const struct region *region = region_view->context.region;
    struct record_data *data = &draft->data;
    struct span type = span_cut(&id, ':'), policy = span_cut(&id, ':');
    char name[RATEMAP_NAME_MAX + 1];
    uint64_t number;
    size_t length;

    if (!span_read_number(type, RATEMAP_RECORD_ALLOW, &number) || number == 0 ||
        !span_copy(name, sizeof name, policy) ||
        !read_hex(id, data->key, RECORD_KEY_BYTES, &length) || length == 0)
        return false;
    data->type = (uint8_t)number;
    data->key_length = (uint8_t)length;
    *view = NULL;
    if (policy.length == 0)
        return read_network(region, draft);

    *view = region_view_find_id(region_view, policy_id(policy_salt(name)));
    if (!*view || !(*view)->local || data->type == RATEMAP_RECORD_ALLOW)
        return false;
    data->policy = policy_id((*view)->salt);
    draft->fingerprint = record_fingerprint(
        key_fingerprint(region->secret, data->key, min_u64(length, RECORD_KEY_BYTES)),
        (*view)->salt, data->type);
    return true;
}

enum { VERSION, KEPT, BASE, WRITERS, FLAGS, END, EXPIRES, A, B, C, D, NUMBERS };

static bool read_values(const struct view *view, const uint64_t numbers[NUMBERS],
                        struct span reason, struct draft *draft)
{
    struct record_data *data = &draft->data;
    size_t length = 0;

    if (data->type == RATEMAP_RECORD_OVERRIDE) {
        data->limit = override_with_bucket(
            &view->policy, (struct limit){numbers[A], numbers[B], numbers[C], numbers[D]},
            data->flags & RECORD_HAS_BURST);
    } else if (data->type == RATEMAP_RECORD_CREDIT) {
        draft->state = data->credit.granted_milli = data->credit.base_granted_milli = numbers[A];
        data->credit.id = numbers[B];
        data->credit.base_version = numbers[VERSION];
        return numbers[B] != 0;
    } else {
        bool is_valid =
            reason.length > 0 && read_hex(span_tail(reason, 1), data->ban.text + data->key_length,
                                          RECORD_TEXT_BYTES - data->key_length, &length);
        data->ban.step =
            data->type == RATEMAP_RECORD_BAN ? (uint16_t)min_u64(numbers[A], BAN_STEPS_MAX) : 0;
        data->ban.reason_length = (uint16_t)length;
        return is_valid;
    }
    return true;
}

static void read_cause(const struct region_view *region_view, struct span id,
                       struct record_data *data)
{
    struct draft cause = {0};
    const struct view *view;

    if (data->type == RATEMAP_RECORD_BAN && data->policy == 0 &&
        read_id(region_view, id, &cause, &view) && view && cause.data.type == RATEMAP_RECORD_BAN)
        data->ban.cause = cause.fingerprint;
}

bool record_decode(const struct record_codec *codec, struct span line, struct remote_record *record)
{
    struct draft *draft = &record->draft;
    uint64_t numbers[NUMBERS] = {0};
    const struct view *view;

    *record = (struct remote_record){0};
    if (!read_id(codec->region_view, span_cut(&line, ' '), draft, &view))
        return false;
    for (size_t i = 0; i < NUMBERS; i++) {
        struct span field = span_cut(&line, ' ');

        if (i == WRITERS)
            record->writers = field;
        else if (i != BASE && !span_read_number(field, NO_END / 2, &numbers[i]))
            return false;
    }

    draft->state = region_time_ns(codec, numbers[END]);
    draft->data.flags = (uint8_t)(numbers[FLAGS] & SHARED_FLAGS) | RECORD_CLUSTER;
    draft->data.expires_ns = region_time_ns(codec, numbers[EXPIRES]);
    draft->data.version = numbers[VERSION] << 1 | 1;
    if (!read_values(view, numbers, span_cut(&line, ' '), draft))
        return false;
    read_cause(codec->region_view, span_cut(&line, ' '), &draft->data);
    return true;
}

struct credit_write record_own_write(const struct region_view *region_view,
                                     const struct remote_record *record, uint64_t own_version)
{
    for (struct span rest = record->writers; rest.length > 0;) {
        struct span text = span_cut(&rest, ',');
        struct credit_write write;
        uint64_t origin;

        if (span_read_number(span_cut(&text, '/'), NO_END, &origin) &&
            span_read_number(span_cut(&text, '/'), NO_END, &write.version) &&
            span_read_number(text, NO_END, &write.granted_milli) &&
            (origin == origin_of(region_view) || write.version == own_version))
            return write;
    }
    return (struct credit_write){0};
}
