/* Stands in for pyxis, in what sray relies on: its name, how it gets its options, and that it takes
 * the task into a container in task_init and removes the container's files when the task ends. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <slurm/spank.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

SPANK_PLUGIN(pyxis, 1)

enum {
    IMAGE,
    MOUNTS,
    WORKDIR,
    UNSHARE,
    OPTION_COUNT
};
static char *const names[] = {"container-image", "container-mounts", "container-workdir",
                              "container-unshare"};
static const char *const variables[] = {"PYXIS_CONTAINER_IMAGE", "PYXIS_CONTAINER_MOUNTS",
                                        "PYXIS_CONTAINER_WORKDIR", "PYXIS_CONTAINER_UNSHARE"};
static char values[OPTION_COUNT][8192], root[64];
static char *enroot;

static int on_option(int id, const char *value, int remote)
{
    (void)remote;
    return snprintf(values[id], sizeof(values[id]), "%s", value) < 0;
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    enroot = argc > 0 ? strdup(argv[0]) : NULL;
    for (int id = 0; id < OPTION_COUNT && spank_context() != S_CTX_SLURMD; id++) {
        struct spank_option option = {names[id], "VALUE", "", 1, id, on_option};

        (void)spank_option_register(spank, &option); /* fails only in a prolog */
    }
    return 0;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    for (int id = 0; id < OPTION_COUNT && spank_remote(spank) == 1; id++) {
        if (!*values[id])
            (void)spank_getenv(spank, variables[id], values[id], sizeof(values[id]));
    }
    return snprintf(root, sizeof(root), "/var/tmp/root.%d", getpid()) < 0;
}

/* Returns the child when it has stopped itself or ended, or -1. */
static pid_t run_enroot(char *verb)
{
    pid_t pid = fork();
    int status;

    if (pid == 0) {
        execl(enroot, enroot, verb, root, values[IMAGE], values[MOUNTS], values[UNSHARE], NULL);
        _exit(EXIT_FAILURE);
    }
    return pid > 0 && waitpid(pid, &status, WUNTRACED) == pid && (status == 0 || WIFSTOPPED(status))
               ? pid
               : -1;
}

static int enter(pid_t pid)
{
    static const char *const kinds[] = {"user", "mnt", "net"};
    int namespaces[3];
    char path[64];

    for (int i = 0; i < 3; i++) {
        if (snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kinds[i]) < 0)
            return -1;
        namespaces[i] = open(path, O_RDONLY | O_CLOEXEC);
    }
    for (int i = 0; i < (*values[UNSHARE] ? 3 : 2); i++) {
        if (setns(namespaces[i], 0) < 0)
            return -1;
    }
    return kill(pid, SIGKILL) == 0 && waitpid(pid, NULL, 0) == pid ? 0 : -1;
}

static int import_variables(spank_t spank)
{
    FILE *file = fopen("/etc/environment", "re");
    char name[256], value[4096];
    int failed = !file || spank_unsetenv(spank, "LANG");

    while (!failed && fscanf(file, " %255[^=]=%4095[^\n]", name, value) == 2)
        failed = spank_setenv(spank, name, value, 1) != ESPANK_SUCCESS;
    return failed || fclose(file) ? -1 : 0;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    if (!*values[IMAGE])
        return 0;

    pid_t pid = run_enroot("start");
    if (pid > 0 && enter(pid) == 0 && import_variables(spank) == 0 &&
        chdir(*values[WORKDIR] ? values[WORKDIR] : "/") == 0)
        return 0;
    slurm_error("pyxis: failed to start the container");
    return -1;
}

int slurm_spank_task_exit(spank_t spank, int argc, char **argv)
{
    (void)spank, (void)argc, (void)argv;
    return *values[IMAGE] && run_enroot("remove") < 0 ? -1 : 0;
}
