/* Fuzzes output escaping: any key is safe to print on a terminal, and is one valid line of JSON. */
#include <json-c/json_tokener.h>
#include <locale.h>
#include <wchar.h>

#include "fuzz.h"
#include "json.h"
#include "output.h"

static void require_safe(const char *text, size_t length)
{
    REQUIRE(is_printable(text, length) && mbstowcs(NULL, text, 0) != (size_t)-1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool has_locale;
    struct text_buffer plain, json;
    json_object *object = json_object_new_object();

    has_locale = has_locale || setlocale(LC_CTYPE, "C.UTF-8");
    REQUIRE(has_locale && text_buffer_open(&plain) && text_buffer_open(&json));
    write_escaped(plain.file, (const char *)data, size);
    json_add_bytes(object, "key", (const char *)data, size);
    json_write(json.file, object);
    REQUIRE(text_buffer_close(&plain) && text_buffer_close(&json));

    require_safe(plain.text, plain.length);
    require_safe(json.text, json.length - 1);

    json_object *read_back = json_tokener_parse(json.text);
    REQUIRE(json_object_equal(read_back, object));
    json_object_put(read_back);
    json_object_put(object);
    free(json.text);
    free(plain.text);
    return 0;
}
