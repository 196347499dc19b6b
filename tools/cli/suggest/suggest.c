/* `ratemap suggest`: reads the logs, chooses routes, and replays the requests to choose limits. */
#include <stdlib.h>

#include "arguments.h"
#include "output.h"
#include "replay/alloc.h"
#include "replay/loader.h"
#include "replay/progress.h"
#include "suggest/plan.h"

static bool read_logs(struct sample *sample, const struct arguments *arguments)
{
    static char dash[] = "-", *const standard_input[] = {dash};
    struct loader *loader = xcalloc(1, sizeof *loader);
    size_t count = (size_t)arguments->operand_count;

    loader->take_request = sample_add;
    loader->context = sample;

    const char *error = log_parser_init(&loader->parser, arguments->options[OPTION_LOG_FORMAT]);
    bool ok = error ? print_error("--log-format: %s", error)
                    : loader_read_files(loader, count ? arguments->operands : standard_input,
                                        count ? count : 1);

    sample->skipped = loader->skipped;
    free(loader);
    return ok && (sample->request_count > 0 ||
                  print_error("cannot suggest limits: the input has no requests"));
}

static bool print_plan(const struct plan *plan, bool as_json)
{
    char *text = plan_text(plan);
    ratemap *map = plan_open(text, RATEMAP_OPEN_VALIDATE_ONLY);
    bool is_valid = map != NULL;

    progress_clear();
    for (size_t i = 0; is_valid && i < plan->note_count; i++)
        print_error("note: %s", plan->notes[i].text);
    if (is_valid && as_json)
        plan_print_json(plan, text);
    else if (is_valid)
        fputs(text, stdout);
    ratemap_close(map);
    free(text);
    return is_valid;
}

static bool make_plan(struct plan *plan, const struct sample *sample)
{
    plan_choose_proxies(plan, sample);
    plan_choose_logins(plan, sample);
    plan_choose_folders(plan, sample);
    if (!plan_choose_limits(plan, sample))
        return false;
    plan_add_notes(plan, sample);
    return true;
}

static int suggest(const struct arguments *arguments)
{
    struct sample sample;
    struct plan *plan = xcalloc(1, sizeof *plan);
    bool ok = sample_init(&sample) && read_logs(&sample, arguments) && make_plan(plan, &sample) &&
              print_plan(plan, arguments->options[OPTION_JSON] != NULL);

    sample_free(&sample);
    free(plan);
    return ok ? EXIT_OK : EXIT_ERROR;
}

const struct command suggest_command = {
    .name = "suggest",
    .synopsis = "[LOG...] [--log-format FORMAT]",
    .summary = "write a starter policy file from access logs",
    .details =
        "Prints a commented policy file, with routes for the login-like paths, the folders of\n"
        "static files and the busiest paths. Its limits leave 99.9% of clients unaffected,\n"
        "except that a login's limit stays strict. Each states the shares of requests and of\n"
        "clients that it would deny, and has dry_run = true.\n\n"
        "Reads the same logs as `ratemap replay`, and standard input if LOG is - or absent.",
    .options = TAKES(OPTION_LOG_FORMAT),
    .operand_count = ANY_OPERANDS,
    .run = suggest,
    .needs_no_policy_file = true,
    .own_help = {OPTION_CONFIG, "FILE", "ignored, because suggest reads no policy file"},
};
