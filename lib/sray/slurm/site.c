#include "slurm/site.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "slurm/config.h"
#include "util/files.h"
#include "util/io.h"
#include "util/message.h"
#include "values.h"

enum {
    FILE_MAX = 1 << 20,
    INCLUDE_DEPTH_MAX = 8
};

static void search_file(const char *path, struct strv *found, int depth);

static void search_included(const char *includer, const char *pattern, struct strv *found,
                            int depth)
{
    AUTO_FREE char *folder = path_parent(includer);
    AUTO_FREE char *whole = pattern[0] == '/' ? copy(pattern) : format("%s/%s", folder, pattern);
    glob_t matches = {0};

    if (glob(whole, 0, NULL, &matches) == 0) {
        for (size_t i = 0; i < matches.gl_pathc; i++)
            search_file(matches.gl_pathv[i], found, depth + 1);
    }
    globfree(&matches);
}

static void search_file(const char *path, struct strv *found, int depth)
{
    AUTO_FREE char *text = depth <= INCLUDE_DEPTH_MAX ? read_file(path, FILE_MAX, NULL) : NULL;
    AUTO_STRV struct strv lines = strv_split(text ? text : "", "\n");

    for (size_t i = 0; i < lines.count && found->count == 0; i++) {
        AUTO_FREE char *line = copy_part(lines.items[i], strcspn(lines.items[i], "#"));
        AUTO_STRV struct strv words = strv_split(line, " \t\r");

        if (words.count < 2)
            continue;
        if (strcmp(words.items[0], "include") == 0)
            search_included(path, words.items[1], found, depth);
        else if (strcmp(path_leaf(words.items[1]), "spank_ray.so") == 0)
            strv_add_all(found, words.items + 1);
    }
}

struct strv site_plugin_line(const char *plugstack)
{
    struct strv words = {0};

    search_file(plugstack, &words, 0);
    return words;
}

char *site_plugstack_path(void)
{
    static const char configless[] = "/run/slurm/conf/plugstack.conf";
    const char *config = slurm_config(NULL);
    AUTO_FREE char *named = config_value(config, "PlugStackConfig");
    AUTO_FREE char *slurm_conf = config_value(config, "SLURM_CONF");

    if (!slurm_conf)
        return NULL;
    if (named && named[0] == '/')
        return copy(named);

    const char *own_conf = getenv("SLURM_CONF");
    AUTO_FREE char *folder = path_parent(own_conf ? own_conf : slurm_conf);
    char *path = format("%s/%s", folder, named ? named : "plugstack.conf");
    if (access(path, R_OK) == 0 || access(configless, R_OK) < 0)
        return path;
    free(path);
    return copy(configless);
}

void site_read_keys(struct options *options)
{
    AUTO_FREE char *plugstack = site_plugstack_path();
    AUTO_STRV struct strv words = plugstack ? site_plugin_line(plugstack) : (struct strv){0};

    for (size_t i = 1; i < words.count; i++) {
        if (!options_set_site_key(options, words.items[i]))
            die("%s", options->error);
    }
}

void site_require_partitions(const char *allowed, const char *partitions)
{
    AUTO_STRV struct strv names = strv_split(partitions, ",");

    for (size_t i = 0; allowed && i < names.count; i++) {
        if (!list_has(allowed, names.items[i]))
            die("this site allows no Ray clusters in the partition %s; use %s", names.items[i],
                allowed);
    }
}
