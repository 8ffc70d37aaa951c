#include "ray/mismatch.h"

#include <fnmatch.h>
#include <string.h>

#include "ray/client_env.h"
#include "ray/environment.h"
#include "util/files.h"

enum {
    NAMES_SHOWN = 8
};

/* python and python3 in one folder are the same environment. */
static bool is_same_environment(const char *first, const char *second)
{
    AUTO_FREE char *first_folder = path_parent(first), *second_folder = path_parent(second);

    return is_same_file(first_folder, second_folder) || strcmp(first_folder, second_folder) == 0;
}

/* The hook hands variables to a driver's tasks, but only Ray's daemons read its configuration. */
static bool is_handed_over(const char *name, const json_t *client_env, bool is_fixed)
{
    AUTO_STRV struct strv changed = get_strv(client_env, "changed");

    return json_object_get(client_env, "changed") && (!is_fixed || strv_contains(&changed, name)) &&
           fnmatch("RAY_[[:lower:]]*", name, 0) != 0;
}

static char *describe_lacking(const json_t *client_env, const struct strv *workers, bool is_fixed)
{
    AUTO_STRV struct strv client = get_strv(client_env, "env");
    AUTO_STRV struct strv names = environment_lacking(&client, workers);

    for (size_t i = names.count; i-- > 0;) {
        if (is_handed_over(names.items[i], client_env, is_fixed))
            strv_remove(&names, i);
    }
    return names.count ? strv_join_some(&names, NAMES_SHOWN) : NULL;
}

char *mismatch_describe(const json_t *client_env, const char *python, const struct strv *workers,
                        bool is_fixed)
{
    /* A launcher names its image in words of its own, so ask the workers' environment. */
    const char *image = get_text_or(client_env, "image", NULL),
               *rays = client_env_image_in(workers);
    const char *own_python = get_text(client_env, "python");
    AUTO_FREE char *lacking = describe_lacking(client_env, workers, is_fixed), *text = NULL;

    if (image && !(rays && strcmp(image, rays) == 0))
        append(&text, "runs in %s, but Ray's workers do not", image);
    else if (!is_same_environment(own_python, python))
        append(&text, "runs in %s, but Ray's workers in %s", own_python, python);
    if (lacking)
        append(&text, "%shas variables that the workers do not: %s", text ? ", and " : "", lacking);
    if (!text)
        return NULL;
    return format("a client %s; set things up before Ray starts, or pass a runtime_env", text);
}
