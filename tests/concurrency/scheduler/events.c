#include "concurrency/scheduler/events.h"

struct answer answer_of(const ratemap_decision *decision)
{
    return (struct answer){
        .status = decision->allowed ? RATEMAP_OK : RATEMAP_DENIED,
        .reason = decision->reason,
        .limit = decision->limit,
        .remaining = decision->remaining,
        .debt = decision->debt,
        .retry_after_ns = decision->retry_after_ns,
        .reset_after_ns = decision->reset_after_ns,
        .delay_ns = decision->delay_ns,
        .more_after_ns = decision->more_after_ns,
    };
}

struct listing {
    const struct history *history;
    struct events *events;
    const struct call_record *sources[EVENTS_MAX];
};

static struct event *add(struct listing *listing, const struct call_record *call, enum verb verb,
                         enum certainty certainty)
{
    struct events *events = listing->events;
    struct event *event = &events->list[events->count];
    bool names_permit = verb == RELEASE || verb == RENEW;

    assert(events->count < EVENTS_MAX);
    *event = (struct event){
        .verb = verb,
        .certainty = certainty,
        .amount = call->command.amount,
        .permit = names_permit ? call->permit_from : (int)(call - listing->history->calls),
        .first_instant = call->first_instant,
        .last_instant = was_killed(call) ? listing->history->instant_count - 1 : call->last_instant,
    };
    for (int i = 0; i < events->count; i++)
        event->follows |= (uint64_t)(listing->sources[i]->ended < call->began) << i;
    listing->sources[events->count++] = call;
    return event;
}

static void add_tentative(struct listing *listing, const struct call_record *call)
{
    const struct event *charge = add(listing, call, CHECK, TENTATIVE);

    add(listing, call, REFUND, was_killed(call) ? POSSIBLE_UNDO : UNDO);
    listing->events->has_late_undo |= charge->last_instant > charge->first_instant;
}

/* The first part of a BOTH is charged and undone only if the second is denied. A part that would
 * have been admitted has no effect if the other is denied. */
static void add_part(struct listing *listing, const struct call_record *call, int part)
{
    const ratemap_decision *decision = &call->decisions[part];

    if (part == 0 && (was_killed(call) || !call->decisions[1].allowed))
        add_tentative(listing, call);
    else if (was_killed(call))
        add(listing, call, CHECK, POSSIBLE);
    else if (call->status == RATEMAP_OK || !decision->allowed)
        add(listing, call, CHECK, ANSWERED)->answer = answer_of(decision);
}

static void add_call(struct listing *listing, const struct call_record *call)
{
    enum verb verb = call->command.verb;
    bool has_decision = call->decisions[0].policy != NULL;

    if (was_killed(call)) {
        if (verb != PEEK)
            add(listing, call, verb, POSSIBLE);
        return;
    }
    add(listing, call, verb, ANSWERED)->answer =
        has_decision ? answer_of(call->decisions) : (struct answer){.status = call->status};
}

static bool may_meet_refund(const struct events *events, int index)
{
    const struct event *event = &events->list[index];

    if (event->answer.limit == 0 || event->first_instant == event->last_instant)
        return false;
    for (int i = 0; i < events->count; i++) {
        if (i != index && events->list[i].verb == REFUND && !(event->follows >> i & 1) &&
            !(events->list[i].follows >> index & 1))
            return true;
    }
    return false;
}

void events_for_key(const struct scenario *scenario, const struct history *history, int key,
                    struct events *events)
{
    struct listing listing = {history, events, {NULL}};

    events->count = 0;
    events->has_late_undo = false;
    for (const struct call_record *call = history->calls; call < history->calls + history->count;
         call++) {
        struct command command = call->command;

        if (command.verb == BOTH && (command.key == key || other_key(command.key) == key))
            add_part(&listing, call, command.key != key);
        else if (command.verb == APPLY ||
                 (command.verb != VERIFY && command.verb != BOTH && command.key == key))
            add_call(&listing, call);
    }

    for (int i = 0; i < events->count; i++)
        events->list[i].may_meet_refund = may_meet_refund(events, i);

    /* An apply has no time of its own, and uses the latest time that any call has given. */
    for (int i = 0; scenario->gives_times && i < events->count; i++) {
        if (events->list[i].verb == APPLY)
            events->list[i].first_instant = 0;
    }
}
