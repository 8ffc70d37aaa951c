/* sray jupyter: JupyterLab on the head, behind a Unix socket there and another here. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/forwarder.h"
#include "cli/subcommands.h"
#include "ray/folder.h"
#include "ray/scripts.h"
#include "ray/variables.h"
#include "slurm/remote.h"
#include "util/io.h"
#include "util/message.h"
#include "util/random.h"

enum {
    BROWSER_PORT = 8888,
    TOKEN_LENGTH = 48,
    NAME_LENGTH = 8,
    TRY_EVERY_MS = 250,
};

struct jupyter {
    struct child step;
    int status;
    int input; /* it gets the token from this, and ends when this is closed */
};

static void on_ended(void *jupyter, int status)
{
    ((struct jupyter *)jupyter)->status = status;
}

static char *random_word(size_t length)
{
    char *word = allocate(length + 1);

    if (random_text(word, length) < 0)
        die("cannot get random bytes: %s", strerror(errno));
    return word;
}

static void start(struct jupyter *jupyter, const json_t *status, const char *socket,
                  const char *token, char *const *arguments)
{
    json_auto_t *steps = remote_steps(status, false);
    const json_t *step = json_array_get(steps, 0);
    const char *folder = get_text(status, "folder");
    AUTO_FREE char *scripts =
        folder_of_job(folder, (uint32_t)get_number(step, "job"), get_text(status, "head"));
    AUTO_STRV struct strv words = {0};
    int ends[2];

    strv_add_all(&words,
                 (char *[]){"_enter", (char *)folder, (char *)get_text(status, "python"), NULL});
    strv_addf(&words, "%s/" NOTEBOOK_SCRIPT, scripts);
    strv_addf(&words, "%s/%s", folder, socket);
    strv_add_all(&words, arguments);
    if (pipe2(ends, O_CLOEXEC) < 0 || dprintf(ends[1], "%s\n", token) < 0)
        die("cannot make a pipe: %s", strerror(errno));
    child_watch(
        &jupyter->step,
        remote_start(step, &(struct remote){words.items, .is_detached = true, .input = ends[0]}),
        on_ended, jupyter);
    close_fd(&ends[0]);
    jupyter->input = ends[1];
}

static bool goes_on(const struct jupyter *jupyter, const struct forwarder *forwarder)
{
    return jupyter->step.pid && !forwarder->ending_signal && !forwarder->is_cluster_gone;
}

static void do_nothing(void *context)
{
    (void)context;
}

static bool await_server(const struct jupyter *jupyter, struct forwarder *forwarder)
{
    static struct timer pause;

    while (goes_on(jupyter, forwarder)) {
        AUTO_FREE char *problem = forwarder_try(forwarder);

        if (!problem)
            return true;
        for (timer_start(&pause, TRY_EVERY_MS, do_nothing, NULL); pause.deadline;)
            loop_step();
    }
    return false;
}

/* Anything but a terminal may be a log that others read. notebook_server.py writes the file. */
static void print_way_in(const struct forwarder *forwarder, const json_t *status, const char *token)
{
    bool shows_token = isatty(STDOUT_FILENO);
    AUTO_FREE char *page = shows_token ? format("/lab?token=%s", token) : copy("/lab");
    AUTO_FREE char *job = cluster_job(status);
    AUTO_STRV struct strv words = {0};

    print("JupyterLab runs on %s until you press Ctrl-C.\n", get_text(status, "head"));
    forwarder_print_way_in(forwarder, page);
    if (shows_token)
        return;
    if (get_number(status, "job"))
        strv_add_all(&words, (char *[]){"sray", "exec", "--job", job, NULL});
    strv_add(&words, "cat");
    strv_addf(&words, "%s/%s.token", get_text(status, "folder"), forwarder->request.forward.path);

    AUTO_FREE char *line = shell_line(&words);
    print("\nWhen it asks for a token, paste what this prints:\n    %s\n", line);
}

/* A server that is up and in reach gets time to end its kernels, until a second signal. */
static void stop(struct jupyter *jupyter, struct forwarder *forwarder, bool is_up)
{
    close_fd(&jupyter->input);
    forwarder->ending_signal = 0;
    while (is_up && jupyter->step.pid && !forwarder->ending_signal && !forwarder->network_error)
        loop_step();
    child_signal(&jupyter->step, SIGTERM);
}

int jupyter_main(int argc, char **argv)
{
    static struct jupyter jupyter;
    static struct forwarder forwarder;
    static struct target target;
    struct usage usage = {"Run JupyterLab on the head, in Ray's environment, so that only you can "
                          "reach it.\nARGS go to `jupyter lab`.",
                          "[ARGS...]", .passes_flags_on = true};
    struct arguments arguments = arguments_parse(argc, argv, &usage);

    target = target_find(arguments.job);

    struct message request = {MESSAGE_BRING_UP,
                              .bring_up = {.outside = target.is_outside, .for_exec = true}};
    AUTO_MESSAGE struct message answer = target_ask_and_stay(&target, &request);
    AUTO_FREE char *token = random_word(TOKEN_LENGTH), *name = random_word(NAME_LENGTH);

    forwarder =
        (struct forwarder){&target,
                           {MESSAGE_FORWARD, .forward.path = format("jupyter-%s.sock", name)},
                           .browser_port = BROWSER_PORT};
    forwarder_open(&forwarder, NULL);
    start(&jupyter, answer.status.status, forwarder.request.forward.path, token,
          arguments.operands);

    bool is_up = await_server(&jupyter, &forwarder);
    if (is_up)
        print_way_in(&forwarder, answer.status.status, token);
    while (goes_on(&jupyter, &forwarder))
        loop_step();

    bool was_told_to_end = forwarder.ending_signal || forwarder.is_cluster_gone;
    stop(&jupyter, &forwarder, is_up);
    if (was_told_to_end)
        return forwarder_report_end(&forwarder);
    return WIFEXITED(jupyter.status) ? WEXITSTATUS(jupyter.status) : EXIT_CLUSTER_FAILED;
}
