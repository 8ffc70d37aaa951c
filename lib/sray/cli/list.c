/* sray list: this user's clusters. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "ray/variables.h"
#include "util/message.h"
#include "util/table.h"
#include "util/units.h"

static void print_clusters(const json_t *clusters)
{
    AUTO_STRV struct strv cells =
        strv_split("JOB,STATE,NODES,CPUS,GPUS,MEMORY,TIME LEFT,NAME", ",");
    size_t i, columns = cells.count;
    const json_t *cluster;

    json_array_foreach (clusters, i, cluster) {
        AUTO_FREE char *job = cluster_job(cluster);

        strv_add(&cells, job);
        strv_add(&cells, get_text(cluster, "state"));
        strv_addf(&cells, "%" PRId64, get_number(cluster, "node_count"));
        strv_addf(&cells, "%" PRId64, get_number(cluster, "cpus"));
        strv_addf(&cells, "%" PRId64, get_number(cluster, "gpus"));
        strv_add(&cells, size_text(get_number(cluster, "memory")).text);
        strv_add(&cells, is_known(cluster, "seconds_left")
                             ? duration_text(get_number(cluster, "seconds_left")).text
                             : "unlimited");
        strv_add(&cells, get_text(cluster, "name"));
    }
    table_print(&cells, columns);
}

int list_main(int argc, char **argv)
{
    bool as_json = false;
    const struct flag flags[] = {{"json", 0, &as_json, .help = "Print JSON, for scripts"}, {0}};
    struct usage usage = {"List your running clusters.", NULL, .flags = flags, .lacks_job = true};

    arguments_parse(argc, argv, &usage);

    json_auto_t *clusters = target_list(NULL);
    if (as_json)
        record_print(clusters);
    else if (json_array_size(clusters) == 0)
        print("You have no running cluster.\n");
    else
        print_clusters(clusters);
    return EXIT_SUCCESS;
}
