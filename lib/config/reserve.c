#include "config/reserve.h"

#include "config/quantity.h"

/* Under a lasting overload, a rate's keys leave more than the reserve in the bucket. With a reserve
 * of more than half, the bucket would overflow while they are denied. */
uint64_t reserve_max_milli(const struct algorithm *algorithm, const struct limit *limit)
{
    return algorithm->takes & TAKES_HOLD ? subtract_or_zero(limit->count_micro / THOUSAND, THOUSAND)
                                         : limit->burst_milli / 2;
}

bool read_reserve(const struct source *source, const struct entry *entry,
                  const struct algorithm *algorithm, const struct limit *limit,
                  uint64_t *reserve_milli)
{
    bool is_in_flight = algorithm->takes & TAKES_HOLD;
    uint64_t most = reserve_max_milli(algorithm, limit);
    uint64_t quarter =
        is_in_flight ? limit->count_micro / MILLION / 4 * THOUSAND : limit->burst_milli / 4;

    *reserve_milli = min_u64(max_u64(quarter, THOUSAND), most);
    if (!entry_amount(source, entry, algorithm->count_max, reserve_milli))
        return false;
    if (is_in_flight && *reserve_milli % THOUSAND != 0)
        return fail_entry(source, entry, "must be a whole number of permits");
    return *reserve_milli <= most ||
           fail_entry(source, entry, "is too large; it can be at most %s, which is %s",
                      format_decimal(most, THOUSAND).text,
                      is_in_flight ? "below the limit" : "half of the burst");
}
