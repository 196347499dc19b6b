#include "monitor/top_terminal.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "monitor/top_layout.h"
#include "number.h"
#include "text.h"

/* A signal that comes just before the wait is noticed after this at the latest. */
#define WAIT_MS_MAX 250

static volatile sig_atomic_t is_quitting;

static void quit(int number)
{
    (void)number;
    is_quitting = 1;
}

static void write_title(FILE *file, ratemap *map, const struct history *history)
{
    const char *path = ratemap_region_path(map);

    write_safely(file, path, strlen(path));
    fprintf(file, ", %s; press q to quit\n", format_size(history->latest.region_bytes).text);
}

/* A line that is too long runs on into the next, which is then drawn over it. */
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

static void draw(ratemap *map, const struct history *history)
{
    struct canvas canvas = {COLS, LINES - 1, strcmp(nl_langinfo(CODESET), "UTF-8") == 0};
    struct text_buffer frame;

    if (text_buffer_open(&frame)) {
        write_title(frame.file, map, history);
        frame_write(frame.file, history, canvas);
    }
    if (text_buffer_close(&frame))
        draw_lines(frame.text);
    free(frame.text);
}

/* Returns when a key is pressed, a signal comes or the time is up. */
static void attend(int64_t ns)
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

static int show_frames(ratemap *map, int64_t interval_ns)
{
    struct history history = {0};
    int status = history_advance(&history, map);

    while (status == RATEMAP_OK && !is_quitting) {
        int64_t left_ns = history.latest.at_ns + interval_ns - ratemap_now(map);
        draw(map, &history);
        attend(left_ns > 0 ? left_ns : 0);
        if (left_ns <= 0)
            status = history_advance(&history, map);
    }
    history_free(&history);
    return status;
}

int screen_run(ratemap *map, int64_t interval_ns)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return SCREEN_UNAVAILABLE;

    setlocale(LC_CTYPE, "");
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return SCREEN_UNAVAILABLE;

    int status = SCREEN_UNAVAILABLE;
    if (tigetstr("cup")) {
        signal(SIGINT, quit);
        signal(SIGTERM, quit);
        cbreak();
        noecho();
        nodelay(stdscr, true);
        curs_set(0);
        status = show_frames(map, interval_ns);
    }
    endwin();
    delscreen(screen);
    return status;
}
