/* sray's subcommands. Each takes its own name as argv[0], and returns the exit status. */
#ifndef SRAY_CLI_SUBCOMMANDS_H
#define SRAY_CLI_SUBCOMMANDS_H

int run_main(int argc, char **argv);
int start_main(int argc, char **argv);
int list_main(int argc, char **argv);
int status_main(int argc, char **argv);
int top_main(int argc, char **argv);
int stack_main(int argc, char **argv);
int report_main(int argc, char **argv);
int env_main(int argc, char **argv);
int exec_main(int argc, char **argv);
int dashboard_main(int argc, char **argv);
int forward_main(int argc, char **argv);
int jupyter_main(int argc, char **argv);
int logs_main(int argc, char **argv);
int stop_main(int argc, char **argv);
int scale_main(int argc, char **argv);
int drain_main(int argc, char **argv);
int check_main(int argc, char **argv);

/* These run on nodes, for the above. */
int srun_main(int argc, char **argv);
int enter_main(int argc, char **argv);
int show_logs_main(int argc, char **argv);
int probe_main(int argc, char **argv);

/* The script of a pool's job. */
int added_main(int argc, char **argv);

/* sray as the plugin runs it: in place of a task, with the task's arguments. */
int task_main(int argc, char **argv);

#endif
