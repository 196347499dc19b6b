/* Finds the login-like paths by their names, and reads from their statuses what success looks like.
 * A path that only a scanner has asked for gets no route, because the site does not have it.
 */
#include <ctype.h>
#include <stdlib.h>

#include "replay/alloc.h"
#include "replay/text.h"
#include "suggest/plan.h"

/* Deeper than this, a page that nobody has posted to is more likely an article about logging in. */
#define LOGIN_PAGE_DEPTH_MAX 2

enum login_kind {
    NOT_A_LOGIN,
    LOGIN_PAGE,     /* its name is clear even if the log has no POST to it */
    LOGIN_ENDPOINT, /* it checks a secret */
    ACCOUNT_ACTION, /* it can be abused even when it succeeds, as by sending mail */
};

/* In lower case, and without "-" and "_". */
static const struct {
    const char *word;
    enum login_kind kind;
} words[] = {
    {"login", LOGIN_PAGE},
    {"logon", LOGIN_PAGE},
    {"signin", LOGIN_PAGE},
    {"wplogin", LOGIN_PAGE},
    {"2fa", LOGIN_ENDPOINT},
    {"auth", LOGIN_ENDPOINT},
    {"authenticate", LOGIN_ENDPOINT},
    {"dologin", LOGIN_ENDPOINT},
    {"jsecuritycheck", LOGIN_ENDPOINT},
    {"logincheck", LOGIN_ENDPOINT},
    {"mfa", LOGIN_ENDPOINT},
    {"otp", LOGIN_ENDPOINT},
    {"session", LOGIN_ENDPOINT},
    {"sessions", LOGIN_ENDPOINT},
    {"token", LOGIN_ENDPOINT},
    {"userlogin", LOGIN_ENDPOINT},
    {"forgot", ACCOUNT_ACTION},
    {"forgotpassword", ACCOUNT_ACTION},
    {"lostpassword", ACCOUNT_ACTION},
    {"password", ACCOUNT_ACTION},
    {"passwordreset", ACCOUNT_ACTION},
    {"register", ACCOUNT_ACTION},
    {"reset", ACCOUNT_ACTION},
    {"resetpassword", ACCOUNT_ACTION},
    {"signup", ACCOUNT_ACTION},
    {"xmlrpc", ACCOUNT_ACTION}, /* it answers a wrong password with 200 too */
};

struct login {
    struct path path;
    enum login_kind kind;
    struct target_counts posts;
    uint64_t page_views;
};

/* The last segment that is not an id, or empty text. */
static ratemap_text name_of(const struct path *path)
{
    for (size_t i = path->segment_count; i-- > 0;) {
        if (!text_is(path_segment(path, i), ID_SEGMENT))
            return path_segment(path, i);
    }
    return TEXT_OF("");
}

static enum login_kind kind_of(const struct path *path)
{
    ratemap_text name = name_of(path);
    char word[SEGMENT_BYTES_MAX + 1];
    size_t length = 0;

    for (size_t i = 0; i < name.length && name.start[i] != '.'; i++) {
        if (name.start[i] != '-' && name.start[i] != '_')
            word[length++] = (char)tolower((unsigned char)name.start[i]);
    }
    for (size_t i = 0; path->is_whole && !path->is_static && i < COUNT_OF(words); i++) {
        if (text_is((ratemap_text){word, length}, words[i].word))
            return words[i].kind;
    }
    return NOT_A_LOGIN;
}

/* Returns the logins, with the counts of all spellings of each added up. */
static struct login *find_logins(const struct sample *sample, size_t *count)
{
    struct client_table known = {0};
    size_t capacity = 0;
    struct login *logins = array_reserve(NULL, &capacity, 1, sizeof *logins);

    *count = 0;
    for (size_t i = 0; i < sample->targets.count; i++) {
        const struct target_counts *counts = &sample->target_counts[i];
        bool is_post = sample->targets.all[i].policy == TARGET_POST || !sample->coverage.has_method;
        struct path path;

        path_read(&path, string_at(&sample->targets, i));

        enum login_kind kind = kind_of(&path);
        bool is_page = kind == LOGIN_PAGE && path.segment_count <= LOGIN_PAGE_DEPTH_MAX &&
                       counts->answers[ANSWER_SUCCESS] > 0;
        if (kind == NOT_A_LOGIN || served_count(counts) == 0 || (!is_post && !is_page))
            continue;

        uint32_t index = client_table_add(&known, 0, text_of(path.text));
        logins = array_reserve(logins, &capacity, known.count, sizeof *logins);
        if (index == *count)
            logins[(*count)++] = (struct login){.path = path, .kind = kind};
        for (int answer = 0; is_post && answer < ANSWER_COUNT; answer++)
            logins[index].posts.answers[answer] += counts->answers[answer];
        logins[index].page_views += is_post ? 0 : served_count(counts);
    }
    client_table_free(&known);
    return logins;
}

static int compare_use(const void *a, const void *b)
{
    const struct login *left = a, *right = b;
    uint64_t left_posts = served_count(&left->posts), right_posts = served_count(&right->posts);

    if (left_posts != right_posts)
        return left_posts > right_posts ? -1 : 1;
    if (left->page_views != right->page_views)
        return left->page_views > right->page_views ? -1 : 1;
    return strcmp(left->path.text, right->path.text);
}

/* A path comes before any with an id in its place, which would shadow it. */
static int compare_paths(const void *a, const void *b)
{
    const char *left = ((const struct login *)a)->path.text;
    const char *right = ((const struct login *)b)->path.text;

    while (*left && *left == *right)
        left++, right++;
    return (*left == '{' ? 128 : *left) - (*right == '{' ? 128 : *right);
}

/* Refunding a failure would limit nothing, and many sites redirect after one too. So `refund_on` is
 * set only where failures have a status of their own, or for WordPress, whose statuses are known.
 */
static void read_success(struct planned_route *route, const struct login *login)
{
    const uint64_t *answers = login->posts.answers;
    bool has_401 = answers[ANSWER_UNAUTHORIZED] > 0, has_2xx = answers[ANSWER_SUCCESS] > 0;

    route->checks_password = login->kind != ACCOUNT_ACTION;
    if (route->checks_password && answers[ANSWER_REDIRECT] > 0 &&
        (has_401 || has_2xx || answers[ANSWER_OTHER] > 0)) {
        route->success = "302 303";
        route->refunds = (has_401 && !has_2xx) || text_is(name_of(&login->path), "wp-login.php");
    } else if (route->checks_password && has_2xx && has_401) {
        route->success = "2xx";
        route->refunds = true;
    }
}

void plan_choose_logins(struct plan *plan, const struct sample *sample)
{
    size_t count;
    struct login *logins = find_logins(sample, &count);

    qsort(logins, count, sizeof *logins, compare_use);
    count = count < LOGINS_MAX ? count : LOGINS_MAX;
    qsort(logins, count, sizeof *logins, compare_paths);

    for (const struct login *login = logins; login < logins + count; login++) {
        struct planned_route *route = plan_add_route(plan, name_of(&login->path), FOR_LOGIN, NULL);

        snprintf(route->match, sizeof route->match, "%s%s",
                 sample->coverage.has_method ? "POST " : "", login->path.text);
        read_success(route, login);
    }
    free(logins);
}

bool plan_has_login(const struct plan *plan, const struct path *path)
{
    for (size_t i = 0; path->is_whole && i < plan->route_count; i++) {
        if (strcmp(strchr(plan->routes[i].match, '/'), path->text) == 0)
            return true;
    }
    return false;
}
