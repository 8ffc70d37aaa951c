#include "agent/container.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/container_entry.h"
#include "handover.h"
#include "slurm/commands.h"
#include "slurm/steps.h"
#include "util/env.h"
#include "util/files.h"
#include "util/io.h"
#include "util/process.h"

#define READY_MARK "@sray "

/* pyxis removes the container's files when this ends, so it outlasts the signals that Slurm sends
 * to a job's steps. pyxis needs sh in every image. It reads the named pipe $0 if it can see that,
 * because its stdin stays open if Slurm kills srun. Descriptor 3 keeps it from waiting for a writer
 * that has gone already. */
static const char wait_for_input[] = "trap '' HUP INT QUIT TERM USR1 USR2 ALRM XCPU; "
                                     "[ ! -p \"$0\" ] || exec 3<>\"$0\" <\"$0\" 3>&-; "
                                     "echo " READY_MARK "$$; read -r nothing || :";

static char *check_namespaces(const struct container *container, pid_t pid)
{
    AUTO_FREE char *network = format("/proc/%d/ns/net", pid);
    AUTO_FREE char *inside = format("/proc/%d/root%s", pid, container->folder);

    if (!is_same_file(network, "/proc/self/ns/net")) {
        return copy("the container has a network of its own, in which Ray cannot reach the other "
                    "nodes; drop --container-unshare=net, or ENROOT_UNSHARE_NET");
    }
    if (!is_same_file(inside, container->folder)) {
        return format("the container does not see %s; if --container-name is of one that already "
                      "runs, add :no_exec to the name",
                      container->folder);
    }
    return NULL;
}

static char *publish(struct container *container, pid_t pid)
{
    char *error = check_namespaces(container, pid);

    if (error)
        return error;
    container->entry =
        container_entry_new(pid, container->srun.pid, &container->env, container->folder);
    if (container_entry_store(container->entry) < 0)
        return format("cannot write in %s: %s", container->folder, strerror(errno));
    return NULL;
}

static bool on_line(void *context, const char *line)
{
    struct container *container = context;

    if (!starts_with(line, READY_MARK) || container->entry || container->is_ending)
        return true;

    AUTO_FREE char *error = publish(container, (pid_t)strtol(line + strlen(READY_MARK), NULL, 10));
    if (container->callback)
        container->callback(container->context, error);
    if (error)
        container_end(container);
    return false;
}

static void on_ended(void *context, int status)
{
    struct container *container = context;
    AUTO_FREE char *output = lines_close(&container->output), *how = process_describe(status);
    AUTO_FREE char *error = format("the container %s: srun %s%s",
                                   container->entry ? "has ended" : "did not start", how, output);
    struct container ended = *container;

    close_fd(&ended.input);
    close_fd(&ended.pipe);
    strv_clear(&ended.env);
    json_decref(ended.entry);
    json_decref(ended.request);
    free(ended.folder);
    *container = (struct container){0};
    if (ended.callback)
        ended.callback(ended.context, ended.is_ending ? NULL : error);
}

static char *build_command(struct strv *argv, const struct container_order *order)
{
    json_auto_t *nodes = list_new();

    for (size_t i = 0; i < order->paths.count; i++) {
        if (!pyxis_can_mount(order->paths.items[i])) {
            return format("pyxis cannot mount %s; choose a path without spaces, commas, colons, "
                          "quotes and $",
                          order->paths.items[i]);
        }
    }
    list_add(nodes, json_incref((json_t *)order->share));

    json_auto_t *steps = steps_plan(nodes);
    AUTO_STRV struct strv flags = pyxis_flags(order->request, order->use);
    AUTO_FREE char *mounts = pyxis_mounts_flag(order->request, &order->paths, &order->files);
    AUTO_FREE char *pipe = container_entry_pipe(order->folder);
    *argv = step_command(json_array_get(steps, 0));
    strv_add(argv, "--job-name=ray-container");
    strv_add_all(argv, flags.items);
    strv_add_all(argv, (char *[]){mounts, "sh", "-c", (char *)wait_for_input, pipe, NULL});
    return NULL;
}

static struct strv build_environment(const json_t *request, const char *directory)
{
    AUTO_STRV struct strv variables = get_strv(request, "variables");
    struct strv env = slurm_environment();

    env_merge(&env, &variables);
    for (size_t i = env.count; i-- > 0;) { /* `enroot exec` would split them */
        if (strchr(env.items[i], '\n'))
            strv_remove(&env, i);
    }
    env_set(&env, "PWD", directory);
    env_set(&env, HANDOVER_OUTLAST, "1");
    if (getenv("SLURM_EXTERNAL_LAUNCHER")) /* as the agents' own step is */
        env_set(&env, "SLURM_EXTERNAL_LAUNCHER", "1");
    return env;
}

char *container_start(struct container *container, const struct container_order *order,
                      container_fn *callback, void *context)
{
    const char *wanted = get_text(order->request, "directory");
    const char *directory = is_folder(wanted) ? wanted : "/";
    AUTO_STRV struct strv argv = {0};
    char *error = build_command(&argv, order);
    int ends[2];

    if (error)
        return error;

    int pipe = container_entry_make_pipe(order->folder);
    if (pipe < 0 || pipe2(ends, O_CLOEXEC) < 0) {
        error = format("cannot start the container: %s", strerror(errno));
        close_fd(&pipe);
        return error;
    }
    *container = (struct container){.request = json_incref(order->request),
                                    .env = build_environment(order->request, directory),
                                    .input = ends[1],
                                    .pipe = pipe,
                                    .folder = copy(order->folder)};

    int output = lines_open(&container->output, on_line, container);
    pid_t pid =
        process_start(&(struct launch){argv.items, &container->env, directory, .input = ends[0],
                                       .output = output, .errors = output, .detached = true});
    error = pid < 0 ? format("cannot run %s: %s", argv.items[0], strerror(errno)) : NULL;
    close_fd(&output);
    close_fd(&ends[0]);
    if (error) {
        on_ended(container, 0);
        return error;
    }
    container->callback = callback;
    container->context = context;
    child_watch(&container->srun, pid, on_ended, container);
    return NULL;
}

void container_end(struct container *container)
{
    if (!container->request || container->is_ending)
        return;
    container->is_ending = true;
    if (!container->entry)
        child_signal(&container->srun, SIGHUP); /* which ends the step, and a download with it */
    close_fd(&container->input);
    close_fd(&container->pipe);
}

void container_finish(struct container *container)
{
    container->callback = NULL;
    container_end(container);
    while (container->request)
        loop_step();
}

bool container_owns(const struct container *container, pid_t pid)
{
    return container->srun.pid && getsid(pid) == container->srun.pid;
}
