/* The reference model of one key. It follows the algorithms' definitions and shares no code with
 * the library. It stores every charge, uses exact fractions, and finds waits by binary search. */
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
        int permit;               /* the permit's id, or negative if it has none */
    } charges[MODEL_CHARGES_MAX]; /* windows and permits: oldest first */
};

/* Much faster than an assignment, because it copies only the charges in use. */
void model_copy(struct model *to, const struct model *from);

int64_t model_capacity_milli(const struct model_limit *limit);

ratemap_decision model_check(struct model *model, int64_t now, int64_t cost_milli);
ratemap_decision model_peek(const struct model *model, int64_t now, int64_t cost_milli);
ratemap_decision model_charge(struct model *model, int64_t now, int64_t cost_milli);
ratemap_decision model_refund(struct model *model, int64_t now, int64_t cost_milli);
void model_reset(struct model *model);

/* Changes the limit. The period must stay the same. */
void model_change(struct model *model, int64_t now, struct model_limit limit);

/* Starts a first-request window, if none is open, without charging it. */
void model_open_window(struct model *model, int64_t now);

/* model_set_permit_id gives the latest charge a permit id. model_release and model_renew return
 * whether that permit was still held. */
void model_set_permit_id(struct model *model, int permit);
bool model_release(struct model *model, int64_t now, int permit);
bool model_renew(struct model *model, int64_t now, int permit);
