#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agent/spill.h"
#include "cli/doctor/examine.h"
#include "cli/doctor/rules.h"
#include "hardware/fabric.h"
#include "proto/credentials.h"
#include "ray/hook.h"
#include "slurm/commands.h"
#include "slurm/settings.h"
#include "util/env.h"
#include "util/files.h"
#include "util/process.h"

#define PROBE_MARK "@sray "

/* It says Python's version first, to tell a Python without Ray from one that does not run. */
static const char probe[] =
    "import importlib.util, os, platform\n"
    "print('" PROBE_MARK "'+platform.python_version(), flush=True)\n"
    "import ray\n"
    "print('" PROBE_MARK "'+ray.__version__, flush=True)\n"
    "os.write(1, b'" PROBE_MARK "'+os.fsencode(ray.__file__)+b'\\n')\n"
    "if importlib.util.find_spec('aiohttp_cors'): print('" PROBE_MARK "dashboard')\n";

static void examine_munge(json_t *verdicts)
{
    AUTO_FREE char *problem = munge_problem();

    if (problem) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_PROBLEM, "munge", "%s", problem),
                        "an admin starts munged here, with the cluster's key");
    } else {
        verdict_add(verdicts, LEVEL_OK, "munge", "makes credentials");
    }
}

static bool is_on_network(const char *path)
{
    static const uint32_t kinds[] = {
        0x00006969, /* NFS */
        0x0bd00bd0, /* Lustre */
        0x47504653, /* GPFS */
        0x19830326, /* BeeGFS */
        0x00c36400, /* Ceph */
        0xaad7aaea, /* PanFS */
        0x18031977, /* WekaFS */
        0x5346414f, /* AFS */
        0xff534d42, /* CIFS */
        0xfe534d42, /* SMB2 */
    };
    struct statfs system;

    if (statfs(path, &system) < 0)
        return false;
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        if ((uint32_t)system.f_type == kinds[i])
            return true;
    }
    return false;
}

static void examine_software(json_t *verdicts, const char *python, const json_t *settings)
{
    bool succeeded;
    AUTO_FREE char *output = process_output((char *[]){(char *)python, "-c", (char *)probe, NULL},
                                            NULL, NULL, &succeeded);
    AUTO_STRV struct strv lines = strv_split(output, "\n"), answers = {0};
    struct software software = {.path = python, .complaint = "it gave no reason"};

    for (size_t i = 0; i < lines.count; i++) {
        if (starts_with(lines.items[i], PROBE_MARK))
            strv_add(&answers, lines.items[i] + strlen(PROBE_MARK));
        else
            software.complaint = lines.items[i];
    }
    software.python = answers.count > 0 ? answers.items[0] : NULL;
    software.ray = answers.count > 1 && succeeded ? answers.items[1] : NULL;
    software.has_dashboard = strv_contains(&answers, "dashboard");
    software.is_on_network = answers.count > 2 && is_on_network(answers.items[2]);
    check_software(verdicts, &software, strcmp(setting(settings, OPTION_AUTH), "token") == 0);
    check_features(verdicts, &software, settings);
}

static int64_t limit_of(int resource, bool is_hard)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return UNLIMITED;

    rlim_t value = is_hard ? limit.rlim_max : limit.rlim_cur;
    return value > (rlim_t)UNLIMITED ? UNLIMITED : (int64_t)value;
}

static void examine_limits(json_t *verdicts)
{
    struct limits limits = {
        .open_files = limit_of(RLIMIT_NOFILE, true), /* sray raises the soft one for Ray */
        .processes = limit_of(RLIMIT_NPROC, false),
        .address_space = limit_of(RLIMIT_AS, false),
    };

    check_limits(verdicts, &limits,
                 getenv_number("SLURM_CPUS_ON_NODE", sysconf(_SC_NPROCESSORS_ONLN)));
}

/* `existing` is the folder itself, or the one in which it would be made. */
static struct place survey_place(const char *path, const char *existing)
{
    return (struct place){
        .path = path,
        .error = access(existing, W_OK | X_OK) < 0 ? errno
                 : is_folder(existing)             ? 0
                                                   : ENOTDIR,
        .room = free_space(existing),
        .is_in_memory = is_in_memory(existing),
        .is_on_network = is_on_network(existing),
    };
}

static char *nearest_existing(const char *path)
{
    char *nearest = copy(path);

    while (access(nearest, F_OK) < 0 && errno == ENOENT && strlen(nearest) > 1) {
        char *parent = path_parent(nearest);

        free(nearest);
        nearest = parent;
    }
    return nearest;
}

static void examine_folders(json_t *verdicts, const json_t *settings, uint32_t job)
{
    const char *tmpdir = setting(settings, OPTION_TMPDIR);
    AUTO_FREE char *wanted = setting_path(settings, OPTION_SPILL, job);
    AUTO_FREE char *spill = wanted ? copy(wanted) : spill_default_parent(tmpdir);
    AUTO_FREE char *existing = spill ? nearest_existing(spill) : NULL;
    struct place temp_place = survey_place(tmpdir, tmpdir);
    struct place spill_place = spill ? survey_place(spill, existing) : (struct place){0};

    check_tmpdir(verdicts, &temp_place);
    check_spill(verdicts, &spill_place);
}

/* A folder of the same name may be another, so a job's nodes look for a file that is new. */
static void examine_directory(json_t *verdicts, const json_t *order)
{
    const char *directory = get_text(order, "directory");
    const char *marker = get_text_or(order, "marker", NULL);

    if (!get_number(order, "job") || (!marker && is_folder(directory))) {
        struct place place = survey_place(directory, directory);

        check_directory(verdicts, &place);
    } else if (marker && access(marker, F_OK) == 0) {
        verdict_add(verdicts, LEVEL_OK, "directory", "%s is shared", directory);
    } else {
        verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "directory",
                                    "%s is not shared, so tasks do not see its files or modules",
                                    directory),
                        "work in a shared folder, or send the code with Ray's working_dir");
    }
}

/* What a login node can do without. */
static void examine_compute_node(json_t *verdicts, const json_t *settings)
{
    AUTO_FREE char *sbatch = slurm_command_path("sbatch");
    AUTO_FREE char *eu_stack = process_find("eu-stack", getenv("PATH"), NULL);
    AUTO_STRV struct strv warnings = {0};
    json_auto_t *ports = fabric_survey(&warnings);

    check_tools(verdicts,
                &(struct tools){.has_sbatch = sbatch != NULL, .has_eu_stack = eu_stack != NULL},
                settings);
    fabric_warn(ports, fabric_raise_locked_memory(), &warnings);
    check_rdma(verdicts, &warnings);
}

void examine_node(json_t *verdicts, const json_t *order)
{
    const json_t *settings = json_object_get(order, "settings");
    const char *python = get_text_or(order, "python", NULL);
    int64_t memory = getenv_number("SLURM_MEM_PER_NODE", 0) << 20;
    AUTO_FREE char *hook_fault = hook_problem();

    if (memory == 0)
        memory = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (get_flag(order, "has_munge"))
        examine_munge(verdicts);
    else
        verdict_add(verdicts, LEVEL_OK, "munge", "not needed, since Slurm does not use it");
    if (python)
        examine_software(verdicts, python, settings);
    check_hook(verdicts, hook_fault, settings);
    examine_limits(verdicts);
    check_shm(verdicts, setting(settings, OPTION_OBJECT_STORE), memory, free_space("/dev/shm"));
    examine_folders(verdicts, settings, (uint32_t)get_number(order, "job"));
    examine_directory(verdicts, order);
    if (get_number(order, "job"))
        examine_compute_node(verdicts, settings);
}
