/* sray: picks the subcommand, unless the plugin has put it in front of a task. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/cleanup.h"
#include "cli/doctor/doctor.h"
#include "cli/join.h"
#include "cli/subcommands.h"
#include "handover.h"
#include "ray/folder.h"
#include "slurm/auth.h"
#include "util/message.h"

static int sweep_main(int argc, char **argv)
{
    if (argc != 2)
        die_usage("_sweep is for sray's own use");
    folder_sweep(argv[1]);
    return EXIT_SUCCESS;
}

static const struct subcommand {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *help; /* NULL for those that sray runs itself */
} subcommands[] = {
    {"run", run_main, "Run a command on a new cluster, without the plugin"},
    {"start", start_main, "Start Ray now, with this environment, and wait for it"},
    {"list", list_main, "List your running clusters"},
    {"status", status_main, "Show the state, nodes, resources and addresses"},
    {"top", top_main, "Watch what each node uses, what runs, and what waits and why"},
    {"stack", stack_main, "Print the stacks of drivers and workers, with equal ones merged"},
    {"report", report_main, "Report what the cluster has used, with advice for next time"},
    {"env", env_main, "Print the exports that a client needs"},
    {"exec", exec_main, "Run a command or a shell in Ray's environment"},
    {"dashboard", dashboard_main, "Show how to open the dashboard"},
    {"forward", forward_main, "Reach a server of the job through a private socket"},
    {"jupyter", jupyter_main, "Run JupyterLab on the head, and reach it the same way"},
    {"logs", logs_main, "Print Ray's logs from every node"},
    {"scale", scale_main, "Add, change or list the pools of jobs that the cluster grows with"},
    {"drain", drain_main, "Let a node or a job leave once its work has ended"},
    {"stop", stop_main, "End the cluster and its command"},
    {"check", check_main, "Measure the network between the nodes"},
    {"doctor", doctor_main, "Say what is wrong with this site or environment, and the fix"},
    {"_added", added_main, NULL},
    {"_agent", agent_main, NULL},
    {"_enter", enter_main, NULL},
    {"_examine", examine_main, NULL},
    {"_cleanup", cleanup_main, NULL},
    {"_keys", keys_main, NULL},
    {"_logs", show_logs_main, NULL},
    {"_probe", probe_main, NULL},
    {"_queued", queued_main, NULL},
    {"_srun", srun_main, NULL},
    {"_stacks", stacks_main, NULL},
    {"_sweep", sweep_main, NULL},
};

static int show_help(void)
{
    print("Usage: sray COMMAND [OPTIONS]\nRay clusters in Slurm jobs.\n\n");
    for (size_t i = 0; i < LENGTH(subcommands); i++) {
        if (subcommands[i].help)
            print("  %-10s %s\n", subcommands[i].name, subcommands[i].help);
    }
    print("\nThey also work from a login node; choose a cluster with --job.\n"
          "See `sray COMMAND --help`, and sray(1).\n");
    return EXIT_SUCCESS;
}

/* Otherwise a socket could get one of their numbers, and messages would go to it. */
static void open_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            exit(EXIT_CLUSTER_FAILED);
    }
}

int main(int argc, char **argv)
{
    open_standard_descriptors();
    record_setup();
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR) /* if it is ignored, children leave no status */
        return EXIT_CLUSTER_FAILED;

    if (getenv(HANDOVER_TASK))
        return task_main(argc, argv);
    if (argc < 2)
        die_usage("give a command; see `sray --help`");
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0)
        return show_help();
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
        print("sray " SRAY_VERSION "\n");
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < LENGTH(subcommands); i++) {
        if (strcmp(argv[1], subcommands[i].name) == 0)
            return subcommands[i].main(argc - 1, argv + 1);
    }
    die_usage("'%s' is not a command; see `sray --help`", argv[1]);
}
