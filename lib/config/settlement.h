/* How a route's cost depends on the response: `cost`, `charge_on` and `refund_on`. */
#pragma once

#include "config/ini.h"
#include "config/string_builder.h"

#define STATUS_MIN 100
#define STATUS_END 600

/* nginx's status for a client that hung up before there was a response. */
#define STATUS_HUNG_UP 499

/* A check at the smallest cost asks whether anything remains. */
#define SMALLEST_COST_MILLI 1

enum status_rule { STATUS_IGNORED, STATUS_CHARGES, STATUS_REFUNDS };
enum cost_source { COST_FIXED, COST_RESPONSE_TIME, COST_RESPONSE_HEADER };

/* It has no padding, so it can be compared with memcmp. All zeros means a plain, fixed cost. */
struct settlement {
    enum status_rule rule;
    enum cost_source source;
    uint8_t statuses[(STATUS_END + 7) / 8 + 1]; /* a bitmap */
    char header[RATEMAP_NAME_MAX + 1];          /* in lower case */
};

/* Sets `cost_milli` to the cost at which a request is checked. */
bool entries_settlement(const struct source *source, const struct entry *cost,
                        const struct entry *charge_on, const struct entry *refund_on,
                        struct settlement *settlement, uint64_t *cost_milli);

/* Prints a newline and the normal form of each entry that is not the default. That form is part of
 * the region format. */
void settlement_print(struct string_builder *out, const struct settlement *settlement,
                      uint64_t cost_milli);

static inline bool settlement_needs_response(const struct settlement *settlement)
{
    return settlement->rule != STATUS_IGNORED || settlement->source != COST_FIXED;
}

static inline bool settlement_charges_later(const struct settlement *settlement)
{
    return settlement->rule == STATUS_CHARGES || settlement->source != COST_FIXED;
}

static inline bool settlement_lists(const struct settlement *settlement, int status)
{
    return status >= STATUS_MIN && status < STATUS_END &&
           (settlement->statuses[status / 8] >> status % 8 & 1);
}

/* Whether a response with this status leads to neither a charge nor a refund. */
static inline bool settlement_changes_nothing(const struct settlement *settlement, int status)
{
    return settlement->rule != STATUS_IGNORED && !settlement_lists(settlement, status);
}
