#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/doctor/examine.h"
#include "cli/doctor/rules.h"
#include "cli/doctor/slurm_conf.h"
#include "slurm/commands.h"
#include "slurm/config.h"
#include "slurm/settings.h"
#include "slurm/site.h"
#include "util/elf_file.h"
#include "util/io.h"

enum {
    PLUGIN_MAX = 64 << 20
};

static bool examine_plugin_file(json_t *verdicts, const char *path, const char *slurm)
{
    size_t size;
    uint32_t built_for;
    AUTO_FREE char *bytes = read_file(path, PLUGIN_MAX, &size);
    const char *fault = bytes ? "it is not a Slurm plugin" : strerror(errno);

    if (bytes && elf_read_exported(&(struct elf_file){bytes, size}, "plugin_version", &built_for,
                                   sizeof(built_for)))
        return check_plugin_version(verdicts, path, built_for, slurm);
    verdict_set_fix(
        verdict_add(verdicts, LEVEL_PROBLEM, "plugin", "cannot use %s: %s", path, fault),
        "an admin installs sray on this host, or corrects plugstack.conf");
    return false;
}

static bool slurm_has_our_options(void)
{
    bool answered;
    AUTO_FREE char *help = slurm_ask(&answered, "sbatch", "--help", NULL);

    return answered && strstr(help, "--ray-cluster");
}

static void examine_plugin(json_t *verdicts, const char *path, const char *slurm)
{
    /* Slurm looks for a bare name in its PluginDir, so only loading it tells. */
    if (path[0] == '/' && !examine_plugin_file(verdicts, path, slurm))
        return;

    if (slurm_has_our_options()) {
        verdict_add(verdicts, LEVEL_OK, "plugin", "Slurm loads %s", path);
        return;
    }
    verdict_set_fix(verdict_add(verdicts, LEVEL_PROBLEM, "plugin", "Slurm does not load %s", path),
                    "an admin runs `sbatch -vv --test-only --wrap=true`, which says why");
}

static void examine_keys(json_t *verdicts, const struct strv *line, struct options *options)
{
    for (size_t i = 1; i < line->count; i++) {
        if (!options_set_site_key(options, line->items[i]))
            verdict_add(verdicts, LEVEL_PROBLEM, "plugin", "%s", options->error); /* with its fix */
    }
}

static void examine_plugstack(json_t *verdicts, const char *plugstack, struct options *options)
{
    AUTO_FREE char *slurm = slurm_version();
    AUTO_STRV struct strv line = site_plugin_line(plugstack);

    verdict_add(verdicts, LEVEL_OK, "Slurm", "Slurm %s answers", slurm);
    if (line.count == 0 && slurm_has_our_options()) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "plugin",
                                    "Slurm loads it, but sray cannot read its keys in %s here",
                                    plugstack),
                        "if the site sets ports=, an admin puts that file on this host");
        return;
    }
    if (line.count == 0) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "plugin",
                                    "%s does not name spank_ray.so, so there is no --ray-cluster",
                                    plugstack),
                        "an admin adds it, as spank_ray(8) shows; until then, use `sray run`");
        return;
    }
    examine_plugin(verdicts, line.items[0], slurm);
    examine_keys(verdicts, &line, options);
}

json_t *examine_site(json_t *verdicts)
{
    AUTO_FREE char *scontrol = slurm_command_path("scontrol");
    AUTO_FREE char *plugstack = scontrol ? site_plugstack_path() : NULL;
    struct options options = {0};

    if (plugstack) {
        examine_plugstack(verdicts, plugstack, &options);
        check_slurm_conf(verdicts, slurm_config(NULL));
    } else if (scontrol) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_PROBLEM, "Slurm", "Slurm does not answer"),
                        "`scontrol ping` says why");
    } else {
        verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "Slurm",
                                    "not found, so `sray run` has this machine alone"),
                        "put Slurm's commands on PATH");
    }
    json_t *settings = settings_from(&options);
    options_clear(&options);
    if (plugstack)
        check_slurm_conf_against(verdicts, slurm_config(NULL), settings);
    return settings;
}
