#include "cluster/mailbox/sync_request.h"

/* Waking takes time too. */
#define WAKING_MAX_NS (2 * NS_PER_MS)

/* About a round trip on one machine. */
#define PAUSE_MIN_NS (100 * NS_PER_US)

bool errand_send(struct errand *errand, const struct exchange *exchange, uint64_t timeout_ns)
{
    uint64_t now = clock_now(&exchange->clock);
    uint64_t patience_ns =
        subtract_or_zero(timeout_ns - min_u64(timeout_ns / 16, WAKING_MAX_NS), errand->waited_ns);

    if (patience_ns == 0 || board_link(exchange->board, now) == LINK_DOWN)
        return false;
    errand->exchange = exchange;
    errand->sent_ns = now;
    errand->deadline_ns = now + patience_ns;
    errand->serial = exchange_post(exchange, &errand->request, errand->deadline_ns);
    return errand->serial != 0;
}

static void finish(struct errand *errand, const struct answer *answer)
{
    bool is_answered = answer->answered_ns != 0;

    errand->serial = 0;
    errand->request.charged_us = answer->charged_us;
    errand->waited_ns +=
        subtract_or_zero(is_answered ? answer->answered_ns : errand->deadline_ns, errand->sent_ns);
}

bool errand_collect(struct errand *errand, struct answer *answer)
{
    const struct exchange *exchange = errand->exchange;

    if (!exchange_collect(exchange, errand->serial, answer)) {
        uint64_t now = clock_now(&exchange->clock);
        if (now < errand->deadline_ns)
            return false;
        if (!exchange_withdraw(exchange, errand->serial, answer)) {
            *answer = (struct answer){.verdict = VERDICT_UNREACHABLE};
            board_doubt(exchange->board, now);
        }
    }
    finish(errand, answer);
    return true;
}

void errand_await(const struct errand *errand)
{
    uint64_t now = clock_now(&errand->exchange->clock);

    exchange_await(errand->exchange, errand->serial, subtract_or_zero(errand->deadline_ns, now));
}

uint64_t errand_pause_ns(const struct errand *errand)
{
    uint64_t now = clock_now(&errand->exchange->clock);
    uint64_t pause = max_u64(subtract_or_zero(now, errand->sent_ns) / 2, PAUSE_MIN_NS);

    return max_u64(min_u64(pause, subtract_or_zero(errand->deadline_ns, now)), 1);
}

void errand_undo(const struct errand *errand)
{
    struct request undo = errand->request;

    undo.purpose = PURPOSE_UNDO;
    exchange_post(errand->exchange, &undo, 0);
}

void errand_cancel(struct errand *errand)
{
    struct answer answer = {0};

    if (errand->serial == 0)
        return;

    bool was_answered = exchange_withdraw(errand->exchange, errand->serial, &answer);
    finish(errand, &answer);
    if (was_answered && answer.verdict == VERDICT_ADMITTED &&
        errand->request.purpose == PURPOSE_CHECK)
        errand_undo(errand);
}
