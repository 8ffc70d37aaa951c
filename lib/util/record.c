#include "util/record.h"

#include <stdlib.h>
#include <string.h>

#include "util/message.h"

void record_setup(void)
{
    json_set_alloc_funcs(allocate, free);
}

static json_t *checked(json_t *value)
{
    if (!value)
        die("out of memory");
    return value;
}

json_t *record_new(void)
{
    return checked(json_object());
}

json_t *list_new(void)
{
    return checked(json_array());
}

void replace_record(json_t **kept, json_t *record)
{
    json_decref(*kept);
    *kept = json_incref(record);
}

void list_add(json_t *list, json_t *value)
{
    if (value && json_array_append_new(list, value) < 0)
        die("cannot add to a list");
}

void put(json_t *record, const char *key, json_t *value)
{
    if (value && json_object_set_new_nocheck(record, key, value) < 0)
        die("cannot record %s", key);
}

void put_text(json_t *record, const char *key, const char *text)
{
    if (text)
        put(record, key, checked(json_string_nocheck(text)));
}

void put_text_or_null(json_t *record, const char *key, const char *text)
{
    put(record, key, json_null());
    put_text(record, key, text);
}

void put_textf(json_t *record, const char *key, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *text = vformat(pattern, arguments);
    va_end(arguments);
    put_text(record, key, text);
}

void put_number(json_t *record, const char *key, int64_t number)
{
    put(record, key, checked(json_integer(number)));
}

void put_number_if(json_t *record, const char *key, bool has_one, int64_t number)
{
    put(record, key, has_one ? checked(json_integer(number)) : json_null());
}

void put_real(json_t *record, const char *key, double number)
{
    json_t *value = json_real(number); /* which refuses what is not finite */

    put(record, key, value ? value : json_null());
}

void put_flag(json_t *record, const char *key, bool flag)
{
    put(record, key, json_boolean(flag));
}

void put_strv(json_t *record, const char *key, const struct strv *list)
{
    json_t *array = list_new();

    for (size_t i = 0; i < list->count; i++)
        list_add(array, checked(json_string_nocheck(list->items[i])));
    put(record, key, array);
}

const char *get_text_or(const json_t *record, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(record, key));

    return text ? text : fallback;
}

const char *get_text(const json_t *record, const char *key)
{
    return get_text_or(record, key, "");
}

bool text_is(const json_t *record, const char *key, const char *text)
{
    return strcmp(get_text(record, key), text) == 0;
}

int64_t get_number(const json_t *record, const char *key)
{
    return json_integer_value(json_object_get(record, key));
}

double get_real(const json_t *record, const char *key)
{
    return json_number_value(json_object_get(record, key));
}

bool is_known(const json_t *record, const char *key)
{
    return json_object_get(record, key) && !json_is_null(json_object_get(record, key));
}

bool get_flag(const json_t *record, const char *key)
{
    return json_is_true(json_object_get(record, key));
}

struct strv get_strv(const json_t *record, const char *key)
{
    const json_t *array = json_object_get(record, key);
    struct strv list = {0};

    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *text = json_string_value(json_array_get(array, i));

        if (text)
            strv_add(&list, text);
    }
    return list;
}

/* Each of these writes a string's new form, at most three times as long, and returns its end; or
 * NULL if it has none. */
typedef unsigned char *recode_fn(unsigned char *out, const unsigned char *in, size_t size);

static unsigned char *bytes_to_code_points(unsigned char *out, const unsigned char *in, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (in[i] >= 0x80)
            *out++ = 0xc0 | in[i] >> 6;
        *out++ = in[i] >= 0x80 ? in[i] & 0xbf : in[i];
    }
    return out;
}

static unsigned char *code_points_to_bytes(unsigned char *out, const unsigned char *in, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        bool pair = in[i] >= 0x80 && i + 1 < size;

        if (in[i] > 0xc3) /* starts a code point that is no byte */
            return NULL;
        *out++ = pair ? (unsigned char)(in[i] << 6 | (in[i + 1] & 0x3f)) : in[i];
        i += pair;
    }
    return out;
}

static unsigned char *replace_invalid(unsigned char *out, const unsigned char *in, size_t size)
{
    json_auto_t *valid = json_stringn((const char *)in, size);

    if (valid)
        return mempcpy(out, in, size);
    for (size_t i = 0; i < size; i++)
        out = in[i] < 0x80 ? mempcpy(out, in + i, 1) : mempcpy(out, "\xef\xbf\xbd", 3);
    return out;
}

/* Rewrites every string in place. False if one has no new form, or `value` nests too deep. */
static bool recode(json_t *value, recode_fn *rewrite, int depth)
{
    const char *key;
    json_t *member;
    bool fits = depth <= RECORD_MAX_DEPTH;

    if (json_is_string(value)) {
        size_t size = json_string_length(value);
        AUTO_FREE unsigned char *out = allocate(3 * size);
        unsigned char *end = rewrite(out, (const unsigned char *)json_string_value(value), size);

        if (!end)
            return false;
        if (json_string_setn_nocheck(value, (const char *)out, (size_t)(end - out)) < 0)
            die("out of memory");
    }
    for (size_t i = 0; fits && i < json_array_size(value); i++)
        fits = recode(json_array_get(value, i), rewrite, depth + 1);
    json_object_foreach (value, key, member)
        fits = fits && recode(member, rewrite, depth + 1);
    return fits;
}

static char *dump(const json_t *record, recode_fn *rewrite, size_t flags)
{
    json_auto_t *recoded = checked(json_deep_copy(record));
    char *text = recode(recoded, rewrite, 0) ? json_dumps(recoded, flags) : NULL;

    if (!text)
        die("cannot encode a record");
    return text;
}

char *record_encode(const json_t *record)
{
    return dump(record, bytes_to_code_points, JSON_COMPACT);
}

json_t *record_decode(const char *text, size_t size)
{
    json_t *record = json_loadb(text, size, JSON_ALLOW_NUL, NULL);

    if (json_is_object(record) && recode(record, code_points_to_bytes, 0))
        return record;
    json_decref(record);
    return NULL;
}

char *record_indented(const json_t *record)
{
    return dump(record, replace_invalid, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
}

void record_print(const json_t *record)
{
    AUTO_FREE char *text = record_indented(record);

    print("%s\n", text);
}
