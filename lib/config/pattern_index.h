/* An index of patterns by path, so that matching does not slow down with their number.
 *
 * It is a PATRICIA trie: a node skips the bytes that all the patterns below it share, and branches
 * on the next one. It never compares the skipped bytes, so it only selects candidates, and the
 * caller must still match each of them.
 */
#pragma once

#include <string.h>

#include "base/compiler.h"
#include "config/pattern.h"

#define INDEXED_PATTERNS_MAX 4096

/* A pattern is indexed up to this many placeholders. */
#define INDEXED_PLACEHOLDERS_MAX 8

/* The branch for a placeholder, which skips a segment. A pattern is indexed up to any NUL. */
#define PLACEHOLDER_BRANCH '\0'

struct index_node {
    uint16_t skip;
    uint16_t first_child, child_count;   /* in the order of their branches */
    uint16_t first_number, number_count; /* the patterns that end here, in ascending order */
};

struct pattern_index {
    struct index_node *nodes; /* NULL if there is no pattern */
    char *branches;           /* the byte that leads to each node */
    uint16_t *numbers;
};

/* The patterns are `stride` bytes apart, and there are 1 to INDEXED_PATTERNS_MAX. Returns false if
 * out of memory. Call pattern_index_free afterwards, even then. */
bool pattern_index_build(struct pattern_index *index, const struct pattern *first, size_t stride,
                         size_t count);
void pattern_index_free(struct pattern_index *index);

/* A depth-first search. It takes a placeholder first, so each adds at most one waiting node. */
struct index_search {
    const struct pattern_index *index;
    struct span path;
    const struct index_node *next; /* NULL to take a waiting node */
    size_t offset;                 /* in the path */
    size_t waiting;
    uint16_t waiting_nodes[INDEXED_PLACEHOLDERS_MAX];
    size_t waiting_offsets[INDEXED_PLACEHOLDERS_MAX];
};

static inline void index_search_start(struct index_search *search,
                                      const struct pattern_index *index, struct span path)
{
    search->index = index;
    search->path = path;
    search->next = index->nodes;
    search->offset = search->waiting = 0;
}

static inline void index_search_branch(struct index_search *search, const struct index_node *node)
{
    const struct pattern_index *index = search->index;
    const char *branches = index->branches + node->first_child;
    char byte = search->path.start[search->offset];
    const char *found =
        byte != PLACEHOLDER_BRANCH ? memchr(branches, byte, node->child_count) : NULL;

    if (likely(branches[0] != PLACEHOLDER_BRANCH)) {
        search->next = found ? &index->nodes[found - index->branches] : NULL;
        search->offset++;
        return;
    }
    if (found) {
        search->waiting_nodes[search->waiting] = (uint16_t)(found - index->branches);
        search->waiting_offsets[search->waiting++] = search->offset + 1;
    }
    search->next = &index->nodes[node->first_child];
    search->offset += span_find(span_tail(search->path, search->offset), '/');
}

/* Returns the next node that has candidates, or NULL. */
static inline const struct index_node *index_search_next(struct index_search *search)
{
    while (search->next || search->waiting > 0) {
        const struct index_node *node = search->next;

        if (!node) {
            node = &search->index->nodes[search->waiting_nodes[--search->waiting]];
            search->offset = search->waiting_offsets[search->waiting];
        }
        search->next = NULL;
        search->offset += node->skip;
        if (search->offset > search->path.length)
            continue;
        if (node->child_count > 0 && search->offset < search->path.length)
            index_search_branch(search, node);
        if (node->number_count > 0)
            return node;
    }
    return NULL;
}
