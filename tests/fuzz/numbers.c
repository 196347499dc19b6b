/* Fuzzes the number parsers: an accepted number is in range, and round-trips through formatting. */
#include "fuzz.h"
#include "number.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_copy(data, size);
    int whole;
    double cost, cost_again;
    int64_t ns, ns_again;

    if (parse_integer(text, UINT16_MAX, &whole))
        REQUIRE(whole <= UINT16_MAX && whole == strtol(text, NULL, 10));
    if (parse_cost(text, &cost))
        REQUIRE(cost >= 0 && parse_cost(format_amount(cost).text, &cost_again) &&
                cost_again == cost);
    if (parse_seconds(text, &ns))
        REQUIRE(ns >= 0 && parse_seconds(format_seconds(ns).text, &ns_again) && ns_again == ns);
    free(text);
    return 0;
}
