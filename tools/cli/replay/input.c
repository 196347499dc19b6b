#include "replay/input.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define SIGNATURE_BYTES 4
#define GZIP_WINDOW     (16 + MAX_WBITS)

static const struct {
    char signature[SIGNATURE_BYTES + 1];
    const char *fault;
} other_packings[] = {
    {"\x28\xb5\x2f\xfd", "it is packed with zstd; pipe it through zstdcat"},
    {"\xfd\x37zX", "it is packed with xz; pipe it through xzcat"},
    {"BZh9", "it is packed with bzip2; pipe it through bzcat"},
    {"PK\x03\x04", "it is a zip archive; pipe it through unzip -p"},
};

void input_start(struct input *input, int fd)
{
    memset(input, 0, offsetof(struct input, stored));
    input->fd = fd;
    input->stream.next_in = input->stored;
}

static size_t read_stored(struct input *input, void *bytes, size_t capacity)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(input->fd, bytes, capacity));

    if (got < 0) {
        input->fault = strerror(errno);
        return 0;
    }
    input->bytes_read += (uint64_t)got;
    return (size_t)got;
}

static void detect_packing(struct input *input)
{
    size_t length = 0;

    for (size_t got = 1; got > 0 && length < SIGNATURE_BYTES; length += got)
        got = read_stored(input, input->stored + length, sizeof input->stored - length);
    input->stream.avail_in = (uInt)length;
    input->packing = PACKING_NONE;

    if (length >= 2 && memcmp(input->stored, "\x1f\x8b", 2) == 0) {
        input->packing = PACKING_GZIP;
        if (inflateInit2(&input->stream, GZIP_WINDOW) != Z_OK)
            input->fault = strerror(ENOMEM);
    }
    for (size_t i = 0; i < sizeof other_packings / sizeof *other_packings; i++) {
        if (length >= SIGNATURE_BYTES &&
            memcmp(input->stored, other_packings[i].signature, SIGNATURE_BYTES) == 0)
            input->fault = other_packings[i].fault;
    }
}

static size_t read_plain(struct input *input, char *bytes, size_t capacity)
{
    z_stream *stream = &input->stream;
    size_t length = stream->avail_in < capacity ? stream->avail_in : capacity;

    if (length == 0)
        return read_stored(input, bytes, capacity);
    memcpy(bytes, stream->next_in, length);
    stream->next_in += length;
    stream->avail_in -= (uInt)length;
    return length;
}

/* Members follow each other where files were joined with cat, and zeros may pad the last. */
static void inflate_some(struct input *input)
{
    z_stream *stream = &input->stream;

    if (!input->is_in_member && *stream->next_in == 0) {
        stream->next_in++;
        stream->avail_in--;
        return;
    }

    int status = inflate(stream, Z_NO_FLUSH);
    input->is_in_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(stream);
    else if (status != Z_OK)
        input->fault = "its gzip data is damaged; to use what is left, pipe it through zcat";
}

static size_t read_gzip(struct input *input, char *bytes, size_t capacity)
{
    z_stream *stream = &input->stream;

    stream->next_out = (Bytef *)bytes;
    stream->avail_out = (uInt)capacity;
    while (stream->avail_out == capacity && !input->fault) {
        if (stream->avail_in == 0) {
            stream->next_in = input->stored;
            stream->avail_in = (uInt)read_stored(input, input->stored, sizeof input->stored);
        }
        if (stream->avail_in > 0)
            inflate_some(input);
        else if (input->is_in_member && !input->fault)
            input->fault = "its gzip data is cut short; to use what is left, pipe it through zcat";
        else
            break;
    }
    return capacity - stream->avail_out;
}

size_t input_read(struct input *input, char *bytes, size_t capacity)
{
    if (input->packing == PACKING_UNKNOWN)
        detect_packing(input);
    if (input->fault)
        return 0;
    return (input->packing == PACKING_GZIP ? read_gzip : read_plain)(input, bytes, capacity);
}

void input_end(struct input *input)
{
    if (input->packing == PACKING_GZIP)
        inflateEnd(&input->stream);
}
