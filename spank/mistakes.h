/* Slips that turn an option's value into text that the user did not mean. The plugin links this. */
#ifndef SPANK_MISTAKES_H
#define SPANK_MISTAKES_H

#include <stdbool.h>

/* Whether text has something such as $NAME, ${NAME} or $(command), which nothing will expand. */
bool has_variable(const char *text);

/* The same for the words of a command or of flags, where a $ can be meant for another program. */
bool words_have_variable(const char *text);

/* An option with no value takes the next word, which in a script is the next directive. These tell
 * whether a value is such a word: any option, or one of Slurm's or sray's that Ray lacks. */
bool is_an_option(const char *value);
bool is_an_option_not_for_ray(const char *value);

/* Names a character that only looks like a space, a quote or a dash; or returns NULL. A name can
 * have them, so they do not count within quotes, or in a path but where a word would end. */
const char *find_pasted_character(const char *value, bool is_path);

#endif
