#include "config/pattern_index.h"

#include <stdlib.h>

#include "base/integer.h"

/* A pattern's path, with one byte for the name of each placeholder. */
struct key {
    uint16_t number;
    size_t length;
    unsigned char bytes[PATTERN_BYTES_MAX];
};

/* The sorted keys below a node, and the length of the prefix that leads to it. */
struct key_range {
    size_t first, end, depth;
};

static void key_of(const struct pattern *pattern, struct key *key)
{
    static const char placeholder[] = {'/', PLACEHOLDER_BRANCH};
    struct span rest = {pattern->path, pattern->length}, segment;

    for (size_t placeholders = 0; rest.length > 0; key->length += segment.length) {
        bool is_placeholder = pattern_take_placeholder(pattern, &rest, &segment);

        if (is_placeholder ? placeholders++ == INDEXED_PLACEHOLDERS_MAX
                           : span_find(segment, PLACEHOLDER_BRANCH) < segment.length)
            break;
        if (is_placeholder)
            segment = (struct span){placeholder, sizeof placeholder};
        memcpy(key->bytes + key->length, segment.start, segment.length);
    }
}

static int compare_keys(const void *a, const void *b)
{
    const struct key *left = a, *right = b;
    int order = memcmp(left->bytes, right->bytes, min_u64(left->length, right->length));

    if (order != 0)
        return order;
    return left->length != right->length ? (left->length > right->length ? 1 : -1)
                                         : left->number - right->number;
}

/* Returns the length of the prefix that all the keys share, up to the next placeholder. */
static size_t shared_length(const struct key *keys, struct key_range range)
{
    const struct key *first = &keys[range.first], *last = &keys[range.end - 1];
    size_t length = range.depth;

    while (length < first->length && first->bytes[length] == last->bytes[length] &&
           first->bytes[length] != PLACEHOLDER_BRANCH)
        length++;
    return length;
}

/* Builds the nodes breadth first, so that the children of each are adjacent. */
static void build_nodes(struct pattern_index *index, const struct key *keys,
                        struct key_range *ranges)
{
    for (size_t at = 0, count = 1; at < count; at++) {
        struct key_range range = ranges[at];
        size_t depth = shared_length(keys, range), next = range.first, first_child = count;

        while (next < range.end && keys[next].length == depth)
            next++;
        for (size_t i = next; i < range.end; i++) {
            if (i == next || keys[i].bytes[depth] != keys[i - 1].bytes[depth]) {
                index->branches[count] = (char)keys[i].bytes[depth];
                ranges[count++] = (struct key_range){i, i, depth + 1};
            }
            ranges[count - 1].end++;
        }
        index->nodes[at] = (struct index_node){
            (uint16_t)(depth - range.depth), (uint16_t)first_child, (uint16_t)(count - first_child),
            (uint16_t)range.first, (uint16_t)(next - range.first)};
    }
}

bool pattern_index_build(struct pattern_index *index, const struct pattern *first, size_t stride,
                         size_t count)
{
    /* A key adds at most a leaf, a fork, and a node before each placeholder. */
    size_t nodes_max = count * (2 + INDEXED_PLACEHOLDERS_MAX);
    struct key *keys = calloc(count, sizeof *keys);
    struct key_range *ranges = malloc(nodes_max * sizeof *ranges);

    index->nodes = malloc(nodes_max * sizeof *index->nodes);
    index->branches = malloc(nodes_max);
    index->numbers = malloc(count * sizeof *index->numbers);

    bool has_memory = keys && ranges && index->nodes && index->branches && index->numbers;
    if (has_memory) {
        for (size_t i = 0; i < count; i++) {
            keys[i].number = (uint16_t)i;
            key_of((const void *)((const char *)first + i * stride), &keys[i]);
        }
        qsort(keys, count, sizeof *keys, compare_keys);
        for (size_t i = 0; i < count; i++)
            index->numbers[i] = keys[i].number;
        ranges[0] = (struct key_range){0, count, 0};
        build_nodes(index, keys, ranges);
    }
    free(keys);
    free(ranges);
    return has_memory;
}

void pattern_index_free(struct pattern_index *index)
{
    free(index->nodes);
    free(index->branches);
    free(index->numbers);
}
