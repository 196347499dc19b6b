/* Fuzzes the parser of blocklists and override files. The first byte selects the kind of file. It
 * either gives one draft for each key, or one printable line as the error. */
#include "admin/record_file.h"

#include "config/override.h"
#include "fuzz.h"

#define POLICIES                                                                                   \
    "[policy a]\nlimit = 5/s\nkeys = 1\n[policy b]\nlimit = 5/month\nkeys = 1\n"                   \
    "[policy c]\nalgorithm = concurrency\nlimit = 5\nkeys = 1\n"

static void check_drafts(const struct draft_context *context, struct drafts drafts)
{
    for (size_t i = 0; i < drafts.count; i++) {
        const struct record_data *data = &drafts.list[i].data;

        REQUIRE(data->type == context->record->type && data->key_length <= RECORD_KEY_BYTES);
        REQUIRE(i == 0 || drafts.list[i - 1].fingerprint < drafts.list[i].fingerprint);
        if (data->type == RATEMAP_RECORD_OVERRIDE && !(data->flags & RECORD_UNLIMITED)) {
            struct policy policy = context->view->policy;

            policy.limit = override_fitted(&policy, data->limit);
            REQUIRE(policy_is_valid(&policy) &&
                    policy.limit.count_micro == data->limit.count_micro);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static ratemap *map;

    if (size == 0)
        return 0;
    map = map ? map : ratemap_open_text(POLICIES, NULL);

    unsigned kind = data[0] % 5;
    ratemap_record model = {sizeof model, kind < 3 ? RATEMAP_RECORD_OVERRIDE : RATEMAP_RECORD_BAN,
                            .policy = kind < 4 ? ratemap_policy_at(map, kind % 3) : NULL};
    ratemap_error error;
    struct source source = {"file", {(const char *)data + 1, size - 1}, .error = &error};
    struct region_view *region_view = map_pin(map);
    struct draft_context context;
    struct drafts drafts;

    REQUIRE(draft_context_init(&context, map, region_view, &model, &error));
    if (record_file_read(&context, &source, &(struct stored_records){.max_records = size}, &drafts))
        check_drafts(&context, drafts);
    else
        REQUIRE(error.code == RATEMAP_ERR_CONFIG && strncmp(error.message, "file:", 5) == 0 &&
                is_printable(error.message, strlen(error.message)));
    free(drafts.list);
    map_unpin(map, region_view);
    return 0;
}
