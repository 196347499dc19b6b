/* A reference for one key, written from the definitions and sharing no code with the library. It
 * keeps every charge, uses exact fractions, and finds each wait by search.
 */
#pragma once

#include <ratemap.h>

__extension__ typedef __int128 exact;

enum model_kind { TOKEN, LEAKY, FIXED, FIRST_REQUEST, LOG, COUNTER, PERMITS };

struct model_limit {
    enum model_kind kind;
    int64_t count_milli;
    int64_t period_ns;
    int64_t burst_milli;
    int64_t queue_milli;
};

#define MODEL_CHARGES_MAX 4096

/* Start with `limit` set and the rest zero. */
struct model {
    struct model_limit limit;

    exact backlog; /* buckets: in thousandths × period_ns, as of `backlog_at` */
    int64_t backlog_at;

    size_t charge_count;
    struct model_charge {
        int64_t at;
        int64_t milli;
        int permit;               /* negative if it has no name */
    } charges[MODEL_CHARGES_MAX]; /* windows and permits: oldest first */
};

/* Much quicker than an assignment. */
void model_copy(struct model *to, const struct model *from);

int64_t model_capacity_milli(const struct model_limit *limit);

ratemap_decision model_check(struct model *model, int64_t now, int64_t cost_milli);
ratemap_decision model_peek(const struct model *model, int64_t now, int64_t cost_milli);
ratemap_decision model_charge(struct model *model, int64_t now, int64_t cost_milli);
ratemap_decision model_refund(struct model *model, int64_t now, int64_t cost_milli);
void model_forget(struct model *model);

/* To a limit of the same period. */
void model_change(struct model *model, int64_t now, struct model_limit limit);

/* Starts a first-request window, if none is open, without charging it. */
void model_open_window(struct model *model, int64_t now);

/* A permit is known by the number that it is given just after its charge. The other two say whether
 * it was still held. */
void model_name_newest(struct model *model, int permit);
bool model_release(struct model *model, int64_t now, int permit);
bool model_renew(struct model *model, int64_t now, int permit);
