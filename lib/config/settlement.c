#include "config/settlement.h"

#include "config/quantity.h"

#define COST_MAX   (MILLION * MILLION)
#define CLASS_SIZE 100

/* "404 410, 5xx" */
static bool read_statuses(const struct source *source, const struct entry *entry,
                          struct settlement *settlement)
{
    struct span rest = entry->value;
    struct entry word = {entry->key, span_word(&rest, ","), entry->line};

    do {
        bool is_class = word.value.length == 3 && span_is(span_tail(word.value, 1), "xx");
        uint64_t count = is_class ? CLASS_SIZE : 1, first;

        if (word.value.length != 3 ||
            !span_read_number(span_head(word.value, is_class ? 1 : 3), STATUS_END, &first) ||
            first * count < STATUS_MIN || first * count >= STATUS_END)
            return fail_entry(source, &word,
                              "is not an HTTP status; write numbers from 100 to 599 or classes, "
                              "like 401 403 or 4xx");
        for (uint64_t status = first * count; status < (first + 1) * count; status++)
            settlement->statuses[status / 8] |= (uint8_t)(1 << status % 8);
    } while ((word.value = span_word(&rest, ",")).length > 0);
    return true;
}

static bool read_cost(const struct source *source, const struct entry *entry,
                      struct settlement *settlement, uint64_t *cost_milli)
{
    struct span rest = entry->value;

    *cost_milli = THOUSAND;
    if (entry->line == 0 || !span_take(&rest, "response"))
        return entry_amount(source, entry, COST_MAX, cost_milli);

    *cost_milli = SMALLEST_COST_MILLI;
    settlement->source = span_is(rest, "-time") ? COST_RESPONSE_TIME : COST_RESPONSE_HEADER;
    return settlement->source == COST_RESPONSE_TIME ||
           (span_take(&rest, "-header:") && rest.length > 0 && span_is_made_of(rest, "._-") &&
            span_copy_lower(settlement->header, sizeof settlement->header, rest)) ||
           fail_entry(source, entry, "must be a number, response-time or response-header:NAME");
}

bool entries_settlement(const struct source *source, const struct entry *cost,
                        const struct entry *charge_on, const struct entry *refund_on,
                        struct settlement *settlement, uint64_t *cost_milli)
{
    *settlement = (struct settlement){0};
    if (!read_cost(source, cost, settlement, cost_milli))
        return false;
    if (refund_on->line == 0 && charge_on->line == 0)
        return true;
    if (refund_on->line != 0 && charge_on->line != 0)
        return fail_at(source, refund_on->line,
                       "a route cannot have both refund_on and charge_on; keep one of them");
    if (refund_on->line != 0 && settlement->source != COST_FIXED)
        return fail_at(source, refund_on->line,
                       "refund_on needs a fixed cost, because it charges first; use charge_on with "
                       "a cost from the response");
    settlement->rule = refund_on->line != 0 ? STATUS_REFUNDS : STATUS_CHARGES;
    return read_statuses(source, refund_on->line != 0 ? refund_on : charge_on, settlement);
}

static void print_class(struct string_builder *out, const struct settlement *settlement, int first)
{
    int count = 0;

    for (int status = first; status < first + CLASS_SIZE; status++)
        count += settlement_lists(settlement, status);
    if (count == CLASS_SIZE)
        string_add(out, " %dxx", first / CLASS_SIZE);
    for (int status = first; count < CLASS_SIZE && status < first + CLASS_SIZE; status++) {
        if (settlement_lists(settlement, status))
            string_add(out, " %d", status);
    }
}

void settlement_print(struct string_builder *out, const struct settlement *settlement,
                      uint64_t cost_milli)
{
    if (settlement->source == COST_RESPONSE_TIME)
        string_add(out, "\ncost = response-time");
    else if (settlement->source == COST_RESPONSE_HEADER)
        string_add(out, "\ncost = response-header:%s", settlement->header);
    else if (cost_milli != THOUSAND)
        string_add(out, "\ncost = %s", format_decimal(cost_milli, THOUSAND).text);
    if (settlement->rule == STATUS_IGNORED)
        return;
    string_add(out, "%s", settlement->rule == STATUS_CHARGES ? "\ncharge_on =" : "\nrefund_on =");
    for (int first = STATUS_MIN; first < STATUS_END; first += CLASS_SIZE)
        print_class(out, settlement, first);
}
