/* Fuzzes the JSON scanner: it terminates on any line, and returns the same values as json-c. */
#include "replay/json_scan.h"

#include <json-c/json.h>
#include <json-c/json_visit.h>

#include "fuzz.h"
#include "replay/line_reader.h"

static bool is_same(ratemap_text text, const char *bytes, size_t length)
{
    return text.length == length && memcmp(text.start, bytes, length) == 0;
}

static int expect_value(json_object *value, int flags, json_object *parent, const char *name,
                        size_t *index, void *context)
{
    struct json_scan *scan = context;

    (void)flags, (void)parent, (void)index;
    if (json_object_is_type(value, json_type_object) || json_object_is_type(value, json_type_array))
        return JSON_C_VISIT_RETURN_CONTINUE;

    REQUIRE(json_scan_next(scan) == JSON_VALUE);
    REQUIRE(!name || is_same(scan->names[scan->name_count - 1], name, strlen(name)));
    REQUIRE(scan->is_string == json_object_is_type(value, json_type_string));
    if (scan->is_string)
        REQUIRE(is_same(scan->value, json_object_get_string(value),
                        (size_t)json_object_get_string_len(value)));
    return JSON_C_VISIT_RETURN_CONTINUE;
}

/* Uses a separate allocation, so that the sanitizer detects a read past the padding. */
static char *start_on_copy(struct json_scan *scan, const char *text)
{
    char *line = calloc(strlen(text) + LINE_PADDING, 1);

    REQUIRE(line);
    json_scan_start(scan, memcpy(line, text, strlen(text) + 1));
    return line;
}

/* json-c keeps only the last value of a repeated name, so scan the text that json-c writes. */
static void compare_rewritten(json_object *object, int flags)
{
    struct json_scan scan;
    char *line = start_on_copy(&scan, json_object_to_json_string_ext(object, flags));

    json_c_visit(object, 0, expect_value, &scan);
    REQUIRE(json_scan_next(&scan) == JSON_END);
    free(line);
}

/* The original text has escapes that json-c never writes. It is compared only if it has a single
 * value, no NUL (json-c truncates a name there) and no surrogate (a lone one is unspecified). */
static void compare_original(json_object *object, const char *text)
{
    struct json_scan scan;
    char *line = start_on_copy(&scan, text);

    if (!strchr(text, ',') && !strstr(text, "\\u0000") && !strcasestr(text, "\\ud"))
        json_c_visit(object, 0, expect_value, &scan);
    free(line);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_copy(data, size);
    struct json_scan scan;
    enum json_step step;

    text[strcspn(text, "\r\n")] = '\0';
    if (text[0] != '{') {
        free(text);
        return 0;
    }

    char *line = start_on_copy(&scan, text);
    while ((step = json_scan_next(&scan)) == JSON_VALUE)
        REQUIRE(scan.name_count >= 1 && scan.name_count <= scan.depth);
    free(line);

    /* Even when strict, json-c takes names in single quotes. */
    json_tokener *tokener = json_tokener_new_ex(JSON_DEPTH_MAX);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *object = strchr(text, '\'') ? NULL : json_tokener_parse_ex(tokener, text, -1);
    if (object) {
        REQUIRE(step == JSON_END);
        compare_original(object, text);
        compare_rewritten(object, JSON_C_TO_STRING_PLAIN);
        compare_rewritten(object, JSON_C_TO_STRING_SPACED);
    }
    json_object_put(object);
    json_tokener_free(tokener);
    free(text);
    return 0;
}
