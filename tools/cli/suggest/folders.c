/* Chooses routes for the folders of static files and for the busiest paths, from a tree of the
 * paths that the site has served. The tree stops at an id, and has no node for a static file.
 */
#include <stdlib.h>

#include "replay/alloc.h"
#include "replay/text.h"
#include "suggest/plan.h"

#define DEPTH_MAX 3
#define ROOT      0

/* A route needs this many requests, and this share of all requests or of all pages. */
#define REQUESTS_MIN      20
#define ASSET_PERCENT_MIN 1
#define BUSY_PERCENT_MIN  5

/* A folder with this share of all pages, such as /api, is divided into its busy parts. */
#define DIVIDED_PERCENT_MIN 60

struct use {
    uint64_t pages, files;
};

struct node {
    uint32_t parent;
    struct use all;  /* with everything below it */
    struct use rest; /* without the folders below it that hold assets */
    bool has_paths_below, holds_assets;
    bool is_in_assets, is_busy, has_busy_part;
};

/* A node's index is that of its path in `paths`, and is above its parent's. */
struct tree {
    struct client_table paths;
    struct node *nodes;
    size_t capacity;
};

static uint32_t add_node(struct tree *tree, uint32_t parent, ratemap_text path, struct use use)
{
    size_t known = tree->paths.count;
    uint32_t index = client_table_add(&tree->paths, 0, path);

    tree->nodes =
        array_reserve(tree->nodes, &tree->capacity, tree->paths.count, sizeof *tree->nodes);
    if (index == known)
        tree->nodes[index] = (struct node){.parent = parent};

    struct node *node = &tree->nodes[index];
    node->all = node->rest = (struct use){node->all.pages + use.pages, node->all.files + use.files};
    return index;
}

static void add_path(struct tree *tree, const struct path *path, uint64_t requests)
{
    struct use use = {path->is_static ? 0 : requests, path->is_static ? requests : 0};
    uint32_t index = add_node(tree, ROOT, TEXT_OF(""), use);

    for (size_t depth = 1; depth <= path->segment_count && depth <= DEPTH_MAX; depth++) {
        bool is_last = path->is_whole && depth == path->segment_count;

        if ((is_last && path->is_static) || text_is(path_segment(path, depth - 1), ID_SEGMENT))
            return;
        index = add_node(tree, index, (ratemap_text){path->text, path->ends[depth]}, use);
        tree->nodes[index].has_paths_below |= !is_last;
    }
}

static bool is_enough(uint64_t requests, uint64_t all, unsigned percent)
{
    return requests >= REQUESTS_MIN && requests * 100 >= all * percent;
}

/* A folder holds assets if nearly all its requests are for static files, or if most are even
 * without its subfolders that hold assets. So /app does not if only /app/static has any. */
static void find_assets(struct tree *tree)
{
    uint64_t requests = tree->nodes[ROOT].all.pages + tree->nodes[ROOT].all.files;

    for (size_t i = tree->paths.count - 1; i > ROOT; i--) {
        struct node *node = &tree->nodes[i], *parent = &tree->nodes[node->parent];

        node->holds_assets =
            is_enough(node->all.files, requests, ASSET_PERCENT_MIN) &&
            (node->all.files >= 50 * node->all.pages || node->rest.files >= 2 * node->rest.pages);

        struct use left = node->holds_assets ? (struct use){0} : node->rest;
        parent->rest.pages -= node->all.pages - left.pages;
        parent->rest.files -= node->all.files - left.files;
    }
}

static void find_busy_paths(struct tree *tree)
{
    uint64_t pages = tree->nodes[ROOT].rest.pages;

    for (size_t i = ROOT + 1; i < tree->paths.count; i++) {
        struct node *node = &tree->nodes[i], *parent = &tree->nodes[node->parent];
        bool is_divided =
            node->parent == ROOT ||
            (parent->is_busy && is_enough(parent->rest.pages, pages, DIVIDED_PERCENT_MIN));

        node->is_in_assets = parent->is_in_assets || parent->holds_assets;
        node->is_busy = is_divided && !node->holds_assets &&
                        is_enough(node->rest.pages, pages, BUSY_PERCENT_MIN);
        parent->has_busy_part |= node->is_busy;
    }
}

/* How many requests a route for the node would get, or 0 if it should have none. */
static uint64_t weight_of(const struct node *node, enum policy_role role)
{
    if (role == FOR_ASSETS)
        return node->holds_assets && !node->is_in_assets ? node->all.files : 0;
    return node->is_busy && !node->has_busy_part ? node->rest.pages : 0;
}

/* Returns the node with the most weight, or ROOT if none is left. The path breaks a tie. */
static size_t find_heaviest(const struct tree *tree, enum policy_role role)
{
    size_t best = ROOT;

    for (size_t i = ROOT + 1; i < tree->paths.count; i++) {
        uint64_t weight = weight_of(&tree->nodes[i], role),
                 most = weight_of(&tree->nodes[best], role);
        ratemap_text path = string_at(&tree->paths, i), other = string_at(&tree->paths, best);
        int order = memcmp(path.start, other.start,
                           path.length < other.length ? path.length : other.length);

        if (weight > most || (weight == most && (order ? order < 0 : path.length < other.length)))
            best = i;
    }
    return best;
}

/* A pattern cannot tell static files from the pages beside them. */
static bool has_many_files(struct use use)
{
    return use.files > 0 && 2 * use.files >= use.pages;
}

/* The folders of static files share one policy. */
static void add_routes(struct plan *plan, struct tree *tree, enum policy_role role, size_t most)
{
    struct planned_policy *shared = NULL;

    for (size_t index; most-- > 0 && (index = find_heaviest(tree, role)) != ROOT;) {
        struct node *node = &tree->nodes[index];
        ratemap_text path = string_at(&tree->paths, index);
        ratemap_text name = text_from(path, string_at(&tree->paths, node->parent).length + 1);
        struct planned_route *route = plan_add_route(plan, name, role, shared);

        snprintf(route->match, sizeof route->match, "%.*s%s", (int)path.length, path.start,
                 node->has_paths_below ? "/*" : "");
        shared = role == FOR_ASSETS ? route->policy : NULL;
        node->holds_assets = node->is_busy = false;
        if (role == FOR_BUSY_PATH) {
            route->policy->has_many_files = has_many_files(node->rest);
            tree->nodes[ROOT].rest.pages -= node->rest.pages;
            tree->nodes[ROOT].rest.files -= node->rest.files;
        }
    }
}

void plan_choose_folders(struct plan *plan, const struct sample *sample)
{
    struct tree tree = {0};

    add_node(&tree, ROOT, TEXT_OF(""), (struct use){0});
    for (size_t i = 0; i < sample->targets.count; i++) {
        uint64_t served = served_count(&sample->target_counts[i]);
        struct path path;

        path_read(&path, string_at(&sample->targets, i));
        if (served > 0 && !plan_has_login(plan, &path))
            add_path(&tree, &path, served);
    }
    find_assets(&tree);
    find_busy_paths(&tree);
    add_routes(plan, &tree, FOR_ASSETS, ASSET_FOLDERS_MAX);
    add_routes(plan, &tree, FOR_BUSY_PATH, BUSY_PATHS_MAX);

    struct planned_route *rest = plan_add_route(plan, TEXT_OF("site"), FOR_THE_REST, NULL);
    snprintf(rest->match, sizeof rest->match, "/*");
    rest->policy->has_many_files = has_many_files(tree.nodes[ROOT].rest);
    client_table_free(&tree.paths);
    free(tree.nodes);
}
