#include "engine/slot_alloc.h"

#include "counters/counters.h"
#include "engine/settle.h"
#include "table/insert.h"

struct times {
    uint64_t now;
    uint64_t latest; /* later than `now` only where given times lag the clock */
};

static bool is_held(const struct place *place)
{
    return tag_kind(place->seen.tag) == SLOT_HELD;
}

static bool all_were_settled(const struct survey *survey, const struct view *view)
{
    for (int i = 0; view->algorithm->is_settled && i < CANDIDATES; i++) {
        if (is_held(&survey->places[i]) && !was_settled(view->algorithm, view, survey->places[i]))
            return false;
    }
    return true;
}

static void mark_live(struct survey *survey, const struct view *view, struct times times)
{
    for (int i = 0; i < CANDIDATES; i++) {
        struct record record = view_record(view, survey->places[i]);
        survey->live[i] = is_held(&survey->places[i]) &&
                          (view->algorithm->is_live(&view->params, record, times.now) ||
                           (times.latest > times.now &&
                            view->algorithm->is_live(&view->params, record, times.latest)));
    }
}

static struct usage live_usage(const struct view *view, struct place place, struct times times)
{
    struct record record = view_record(view, place);
    bool is_live_now = view->algorithm->is_live(&view->params, record, times.now);
    return view->algorithm->usage(&view->params, record, is_live_now ? times.now : times.latest);
}

struct weighing {
    /* Has used least, and of those expires first; NULL if none is live. */
    const struct place *lightest;
    struct usage least;
    uint64_t first_expiry_ns;
};

static struct weighing weigh_live(const struct survey *survey, const struct view *view,
                                  struct times times)
{
    struct weighing found = {NULL, {UINT64_MAX, UINT64_MAX, 0}, UINT64_MAX};

    for (int i = 0; i < CANDIDATES; i++) {
        if (!survey->live[i])
            continue;

        struct usage usage = live_usage(view, survey->places[i], times);
        found.first_expiry_ns = min_u64(found.first_expiry_ns, usage.reset_after_ns);
        if (usage.used < found.least.used ||
            (usage.used == found.least.used && usage.reset_after_ns < found.least.reset_after_ns)) {
            found.lightest = &survey->places[i];
            found.least = usage;
        }
    }
    return found;
}

static enum welcome pick(struct newcomer *newcomer, const struct place *place, bool evicts)
{
    newcomer->place = *place;
    newcomer->evicts = evicts;
    return WELCOME_ROOM;
}

/* Another key's claim may be a dead process's, so it is taken before a live key suffers. But a call
 * robs only once while it has a choice, or two keys could take the last slot from each other for
 * ever. */
static enum welcome pick_in_full_groups(struct newcomer *newcomer, const struct survey *survey,
                                        const struct view *view, struct times times)
{
    struct weighing live = weigh_live(survey, view, times);
    const struct place *claim = survey_any_claim(survey);

    if (!live.lightest || (claim && !newcomer->has_robbed))
        return pick(newcomer, claim, false);
    if (live.least.used < newcomer->weight)
        return pick(newcomer, live.lightest, true);
    newcomer->room_after_ns = live.first_expiry_ns;

    /* No swap follows that would expose a torn or stale reading. */
    return survey_is_unchanged(survey) ? WELCOME_FULL : WELCOME_AGAIN;
}

enum welcome newcomer_look(struct newcomer *newcomer, const struct view *view)
{
    struct survey survey;

    survey_take(&survey, &view->table, newcomer->fingerprint);
    if (!view_is_current(view))
        return WELCOME_STALE; /* carry.c (B) */
    if (survey_find(&survey, newcomer->fingerprint, SLOT_HELD))
        return WELCOME_AGAIN;

    const struct place *twin = survey_find(&survey, newcomer->fingerprint, SLOT_CLAIMED);
    if (twin)
        return pick(newcomer, twin, false);
    if (!all_were_settled(&survey, view))
        return WELCOME_AGAIN;

    struct times times = {.now = timeline_read(&view->timeline, newcomer->timing)};
    times.latest = newcomer->timing == AS_GIVEN ? timeline_latest(&view->timeline) : times.now;
    mark_live(&survey, view, times);

    const struct place *free_place = survey_choose_free(&survey);
    return free_place ? pick(newcomer, free_place, false)
                      : pick_in_full_groups(newcomer, &survey, view, times);
}

enum welcome newcomer_claim(struct newcomer *newcomer, const struct view *view)
{
    enum welcome welcome = newcomer_look(newcomer, view);
    if (welcome != WELCOME_ROOM)
        return welcome;

    uint64_t tag = newcomer->place.seen.tag;
    if (!tag_is(tag, newcomer->fingerprint, SLOT_CLAIMED)) {
        if (!table_claim(&view->table, newcomer->fingerprint, &newcomer->place))
            return WELCOME_AGAIN;
        newcomer->has_robbed |= tag_kind(tag) == SLOT_CLAIMED;
        if (newcomer->evicts)
            shared_increment(&counters_here(view->block)->evicted);
    }
    if (!table_secure(&view->table, newcomer->fingerprint, newcomer->place))
        return WELCOME_AGAIN;
    return view_is_current(view) ? WELCOME_ROOM : WELCOME_STALE; /* carry.c (B) */
}
