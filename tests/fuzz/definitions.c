/* Fuzzes a dynamic policy's definition and a region's URL. A name must define its own policy. */
#include "config/config.h"
#include "config/region_url.h"
#include "fuzz.h"

static void check_definition(struct span text)
{
    struct policy policy, again;
    ratemap_error error;

    if (!read_definition(text, &policy, &error)) {
        REQUIRE(is_printable(error.message, strlen(error.message)));
        return;
    }
    policy.keys = dynamic_keys_for(&policy, 0);
    REQUIRE(policy_is_valid(&policy) && is_definition(span_of(policy.name)));
    REQUIRE(read_definition(span_of(policy.name), &again, &error));
    REQUIRE(strcmp(again.name, policy.name) == 0 && again.algorithm == policy.algorithm &&
            memcmp(&again.limit, &policy.limit, sizeof again.limit) == 0 &&
            !again.calendar == !policy.calendar);
    free((void *)policy.calendar);
    free((void *)again.calendar);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_copy(data, size);
    struct config config;
    ratemap_error error;

    if (!is_region_url(text))
        check_definition((struct span){(const char *)data, size});
    else if (config_read_file(&config, text, REGION_IGNORED, &error))
        config_free(&config);
    else
        REQUIRE(is_printable(error.message, strlen(error.message)));
    free(text);
    return 0;
}
