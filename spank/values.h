/* Values as people type them. Each parser returns false for text that it does not take. */
#ifndef SPANK_VALUES_H
#define SPANK_VALUES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/parse.h"

enum {
    NO_STEP = -1
};

struct job_name {
    uint32_t id;
    int64_t element; /* of a job array, as in 12_3; or NO_STEP */
    int64_t step;    /* or NO_STEP */
};

bool parse_switch(const char *text, bool *on);

/* 4G, 4g, 4GB, 4Gi, 4GiB, 1.5G and .5G. As in Slurm, every spelling counts in powers of 1024. */
bool parse_size(const char *text, int64_t *bytes);

/* 30%, 30 % and 12.5%, up to 100%. */
bool parse_percent(const char *text, double *percent);

/* 90s, 10m, 1h30m, 1h30, 2d, and Slurm's M:S, H:M:S and D-H[:M[:S]]. Not a bare number, which
 * Slurm reads as minutes and Ray as seconds. */
bool parse_time(const char *text, int64_t *seconds);

/* never and its like, and what Slurm takes for no time limit: UNLIMITED, INFINITE, -1 and 0. */
bool is_never(const char *text);

/* Passes one code of Slurm's filename patterns, such as %x, %4j or %%, if *text is at one. */
struct pattern_code {
    char letter;
    int width;
};
bool take_pattern_code(const char **text, struct pattern_code *code);

/* A report's file ends in .html, .htm or .json, in any case. */
bool parse_report_format(const char *path, bool *is_json);

bool parse_job(const char *text, struct job_name *job);

/* Splits text as a shell would, expanding nothing. `words` needs room for strlen(text) + 1 bytes,
 * and gets *size of them: each word, then a NUL. It may be NULL, to check the quoting alone. */
bool parse_words(const char *text, char *words, size_t *size);

#endif
