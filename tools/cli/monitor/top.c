/* `ratemap top`: refreshes a live view on a terminal, or prints one sample. */
#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arguments.h"
#include "monitor/stats_json.h"
#include "monitor/top_layout.h"
#include "number.h"
#include "output.h"
#include "policy_file.h"

#define INTERVAL_MIN_NS (50 * NS_PER_MS)
#define INTERVAL_MAX_NS (3600 * NS_PER_SECOND)

/* The longest time for which a signal that arrives just before poll() can go unnoticed. */
#define WAIT_MS_MAX 250

/* A positive value, so that it differs from RATEMAP_OK and from every error code. */
enum { NO_TERMINAL = 1 };

static volatile sig_atomic_t is_quitting;

static void quit(int number)
{
    (void)number;
    is_quitting = 1;
}

static void write_title(FILE *file, ratemap *map, const struct rate_history *history)
{
    const char *path = ratemap_region_path(map);

    write_escaped(file, path, strlen(path));
    fprintf(file, ", %s; press q to quit\n", format_size(history->latest.region_bytes).text);
}

/* A long line wraps onto the next row, which is cleared before it is drawn. */
static void draw_lines(char *text)
{
    erase();
    for (int row = 0; row < LINES && text; row++) {
        const char *line = strsep(&text, "\n");
        bool is_heading = strncmp(line, "POLICY ", strlen("POLICY ")) == 0;

        move(row, 0);
        clrtobot();
        attrset(is_heading ? A_BOLD : A_NORMAL);
        addstr(line);
    }
    refresh();
}

static void draw(ratemap *map, const struct rate_history *history)
{
    struct terminal terminal = {COLS, LINES - 1, strcmp(nl_langinfo(CODESET), "UTF-8") == 0};
    struct text_buffer screen;

    if (text_buffer_open(&screen)) {
        write_title(screen.file, map, history);
        top_write_screen(screen.file, history, terminal);
    }
    if (text_buffer_close(&screen))
        draw_lines(screen.text);
    free(screen.text);
}

/* Returns on a key press, a signal or the timeout. */
static void wait_for_input(int64_t ns)
{
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    int64_t ms = ns / NS_PER_MS + 1;

    poll(&input, 1, ms < WAIT_MS_MAX ? (int)ms : WAIT_MS_MAX);
    if (input.revents & (POLLHUP | POLLERR))
        is_quitting = 1;
    for (int key; (key = getch()) != ERR;) {
        if (key == 'q' || key == 'Q')
            is_quitting = 1;
    }
}

static int refresh_until_quit(ratemap *map, int64_t interval_ns)
{
    struct rate_history history = {0};
    int status = rate_history_update(&history, map);

    while (status == RATEMAP_OK && !is_quitting) {
        int64_t left_ns = history.latest.at_ns + interval_ns - ratemap_now(map);
        draw(map, &history);
        wait_for_input(left_ns > 0 ? left_ns : 0);
        if (left_ns <= 0)
            status = rate_history_update(&history, map);
    }
    rate_history_free(&history);
    return status;
}

/* Restores the terminal before returning RATEMAP_OK, an error code or NO_TERMINAL. */
static int run_on_terminal(ratemap *map, int64_t interval_ns)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return NO_TERMINAL;

    setlocale(LC_CTYPE, "");
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return NO_TERMINAL;

    int status = NO_TERMINAL;
    if (tigetstr("cup")) {
        signal(SIGINT, quit);
        signal(SIGTERM, quit);
        cbreak();
        noecho();
        nodelay(stdscr, true);
        curs_set(0);
        status = refresh_until_quit(map, interval_ns);
    }
    endwin();
    delscreen(screen);
    return status;
}

static json_object *json_for_history(const struct rate_history *history)
{
    json_object *all = json_for_snapshot(&history->latest);
    json_object *policies = json_object_object_get(all, "policies");

    for (size_t i = 0; i < history->latest.count; i++) {
        json_object *one = json_object_object_get(policies, history->latest.policies[i].name);
        json_add_amount(one, "allowed_per_second", history->rates[i].allowed[0]);
        json_add_amount(one, "denied_per_second", history->rates[i].denied[0]);
        if (policy_is_cluster(&history->latest.policies[i])) {
            json_add_amount(one, "fallback_per_second", history->rates[i].fallback);
            json_add_amount(one, "waited_per_second", history->rates[i].waited);
        }
    }
    if (snapshot_count(&history->latest, policy_is_cluster) > 0)
        json_add_amount(json_object_object_get(all, "redis"), "calls_per_second",
                        history->redis_calls);
    return all;
}

static int print_once(ratemap *map, int64_t interval_ns, bool as_json)
{
    struct rate_history history = {0};
    int status = rate_history_update(&history, map);

    if (status == RATEMAP_OK) {
        pause_for(interval_ns);
        status = rate_history_update(&history, map);
    }
    if (status == RATEMAP_OK && as_json)
        json_print(json_for_history(&history));
    else if (status == RATEMAP_OK)
        top_write_screen(stdout, &history, (struct terminal){0});
    rate_history_free(&history);
    return status;
}

static int top(const struct arguments *arguments)
{
    const char *interval = arguments->options[OPTION_INTERVAL];
    bool as_json = arguments->options[OPTION_JSON] != NULL;
    int64_t interval_ns = NS_PER_SECOND;

    if (interval && !(parse_seconds(interval, &interval_ns) && interval_ns >= INTERVAL_MIN_NS &&
                      interval_ns <= INTERVAL_MAX_NS)) {
        print_error("--interval \"%.*s\" must be a number of seconds from 0.05 to 3600",
                    quoted_length(interval), interval);
        return EXIT_ERROR;
    }

    ratemap *map = open_policy_file(arguments, RATEMAP_OPEN_ATTACH_ONLY);
    if (!map)
        return EXIT_ERROR;

    warn_if_file_differs(map);
    int status = as_json ? NO_TERMINAL : run_on_terminal(map, interval_ns);
    if (status == NO_TERMINAL)
        status = print_once(map, interval_ns, as_json);
    if (status < 0)
        print_error("%s", ratemap_strerror(status));
    ratemap_close(map);
    return status < 0 ? EXIT_ERROR : EXIT_OK;
}

const struct command top_command = {
    .name = "top",
    .synopsis = "-c FILE [--interval SECONDS]",
    .summary = "show live request rates and the most denied keys",
    .details =
        "Shows each policy's request rates, table usage and bans, and the most denied keys.\n"
        "For a fair share, also shows how much is in use, and the keys that use the most.\n"
        "Press q to quit. Without a terminal, or with --json, measures one interval and\n"
        "prints once.",
    .options = TAKES(OPTION_INTERVAL),
    .run = top,
};
