/* Fuzzes command-line parsing, with one argument per input line. The last argument is also parsed
 * as a listen address, but nothing is bound.
 */
#include <getopt.h>

#include "arguments.h"
#include "fuzz.h"
#include "serve/listen.h"

#define WORDS_MAX 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct command command = {
        "check", "", .options = TAKES(OPTION_WORKERS) | TAKES(OPTION_HEADER), .operand_count = 2};
    char *text = text_copy(data, size), *rest = text, name[] = "ratemap";
    char *words[WORDS_MAX + 1] = {name};
    struct arguments arguments;
    struct endpoint_text endpoint;
    int count = 1, workers = 1;

    while (rest && count < WORDS_MAX)
        words[count++] = strsep(&rest, "\n");
    if (endpoint_parse(words[count - 1], &endpoint))
        REQUIRE(endpoint.host[0] && strstr(words[count - 1], endpoint.host));

    optind = 0;
    if (arguments_parse(&arguments, count, words)) {
        REQUIRE(arguments.operand_count < count - 1 || arguments.operand_count == 0);
        REQUIRE(arguments.header_count < (size_t)count);
        for (int i = 0; i < arguments.operand_count; i++)
            REQUIRE(arguments.operands[i] >= text && arguments.operands[i] <= text + size);
        if (arguments_validate(&arguments, &command) &&
            option_number(&arguments, OPTION_WORKERS, 9, &workers))
            REQUIRE(arguments.operand_count == 2 && workers >= 1 && workers <= 9);
    }
    free(text);
    return 0;
}
