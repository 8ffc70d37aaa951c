/* Records are jansson objects whose strings are any bytes, since paths and environments need not
 * be UTF-8. Reading a missing or mistyped field gives a zero value, so a peer's mistake cannot
 * crash the reader. */
#ifndef UTIL_RECORD_H
#define UTIL_RECORD_H

#include <jansson.h>
#include <stdint.h>

#include "util/strv.h"

/* Makes jansson die when memory runs out, as the rest of sray does. */
void record_setup(void);

json_t *record_new(void) NEVER_NULL;
json_t *list_new(void) NEVER_NULL;

/* Lets go of *kept, and makes it another reference to `record`, which may be NULL. */
void replace_record(json_t **kept, json_t *record);

/* These take over the reference to `value`. A NULL value or text leaves the field out. */
void list_add(json_t *list, json_t *value);
void put(json_t *record, const char *key, json_t *value);
void put_text(json_t *record, const char *key, const char *text);
void put_text_or_null(json_t *record, const char *key, const char *text);
void put_textf(json_t *record, const char *key, const char *pattern, ...) PRINTF_LIKE(3);
void put_number(json_t *record, const char *key, int64_t number);
void put_number_if(json_t *record, const char *key, bool has_one, int64_t number); /* or null */
void put_real(json_t *record, const char *key, double number);
void put_flag(json_t *record, const char *key, bool flag);
void put_strv(json_t *record, const char *key, const struct strv *list);

/* Texts are valid as long as the record is. */
const char *get_text(const json_t *record, const char *key) NEVER_NULL;
const char *get_text_or(const json_t *record, const char *key, const char *fallback);
int64_t get_number(const json_t *record, const char *key);
double get_real(const json_t *record, const char *key);
bool is_known(const json_t *record, const char *key); /* it is there, and is not null */
bool get_flag(const json_t *record, const char *key);
struct strv get_strv(const json_t *record, const char *key);
bool text_is(const json_t *record, const char *key, const char *text);

/* Compact JSON in which each byte of a string is one code point, and its inverse, which returns
 * NULL for what is not such an object, or nests deeper than RECORD_MAX_DEPTH. */
enum {
    RECORD_MAX_DEPTH = 16
};
char *record_encode(const json_t *record) NEVER_NULL;
json_t *record_decode(const char *text, size_t size);

/* Indented JSON, with U+FFFD for bytes that are not UTF-8: to be freed, or on stdout. */
char *record_indented(const json_t *record) NEVER_NULL;
void record_print(const json_t *record);

#endif
