/* sray run: --ray-cluster with no plugin, or with no Slurm. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/task.h"
#include "slurm/job.h"
#include "slurm/site.h"
#include "util/env.h"
#include "util/message.h"

enum {
    FIRST_OPTION = 256
};

static _Noreturn void show_help(void)
{
    print("Usage: sray run [OPTIONS] [--] CMD...\n"
          "Run CMD on the head of a Ray cluster of this job's nodes, or of this machine.\n\n"
          "  --dry-run\n      Print each node's resources, ports and `ray start` line.\n");
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &option_specs[id];

        if (spec->scope == SCOPE_USER)
            print("  --%s=%s\n      %s\n", spec->name, spec->type->placeholder, spec->help);
    }
    exit(EXIT_SUCCESS);
}

static void parse_options(int argc, char **argv, struct options *options, struct plan *plan)
{
    struct option known[OPTION_COUNT + 3] = {{"dry-run", no_argument, NULL, 'n'},
                                             {"help", no_argument, NULL, 'h'}};
    size_t count = 2;

    for (int id = 0; id < OPTION_COUNT; id++) {
        if (option_specs[id].scope == SCOPE_USER)
            known[count++] =
                (struct option){option_specs[id].name, option_has_arg(id), NULL, FIRST_OPTION + id};
    }
    for (int result; (result = arguments_next(argc, argv, "+:h", known)) != -1;) {
        if (result == 'h')
            show_help();
        else if (result == 'n')
            plan->is_dry_run = true;
        else if (!options_set(options, result - FIRST_OPTION, optarg, "--"))
            die_usage("%s", options->error);
    }
    if (optind == argc && !plan->is_dry_run)
        die_usage("`sray run` needs a command, as in: sray run python train.py");
    plan->command = optind < argc ? argv + optind : NULL;
}

/* A script or a shell inherits the variables of the step that it came from, and even a batch job
 * may have those of the step that submitted it. Its first task can tell only by asking Slurm. */
static bool is_a_steps_task(void)
{
    struct job_name name;

    if (getenv(VARIABLE_WHOLE_JOB) || getenv_number("SLURM_TASK_PID", 0) != getpid() ||
        !getenv("SLURM_STEP_ID") || !parse_job(getenv_or("SLURM_JOB_ID", ""), &name))
        return false;
    if (getenv_number("SLURM_PROCID", 0) > 0)
        return true;

    AUTO_FREE char *error = NULL;
    json_auto_t *job = job_query(&name, &error), *steps = job_steps(job);
    const json_t *step;
    size_t i;
    json_array_foreach (steps, i, step) {
        if (get_number(step, "step") == getenv_number("SLURM_STEP_ID", 0))
            return true;
    }
    return !job; /* if Slurm is silent, the variables are all that there is to go by */
}

int run_main(int argc, char **argv)
{
    struct options options = {0}, site = {0};
    struct plan plan = {.extent = EXTENT_MACHINE};
    AUTO_STRV struct strv again = {0};

    strv_add(&again, "sray");
    strv_add_all(&again, argv);
    parse_options(argc, argv, &options, &plan);
    if (getenv_or("SLURM_JOB_ID", NULL)) {
        plan.extent = is_a_steps_task() ? EXTENT_STEP : EXTENT_JOB;
        site_read_keys(&site);
    }
    plan.settings = settings_from(&site);
    for (int id = 0; id < OPTION_COUNT; id++)
        put_text(plan.settings, option_specs[id].name, options.values[id]);
    options_clear(&options);
    options_clear(&site);
    return task_take_part(&plan, again.items);
}
