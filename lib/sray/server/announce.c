#include "server/announce.h"

#include "ray/variables.h"
#include "util/message.h"
#include "util/units.h"

char *describe_resources(const json_t *status)
{
    return format("%s, %s, %s, %s", count_text(get_number(status, "node_count"), "node").text,
                  count_text(get_number(status, "cpus"), "CPU").text,
                  count_text(get_number(status, "gpus"), "GPU").text,
                  size_text(get_number(status, "memory")).text);
}

void announce_ready(const json_t *status)
{
    AUTO_FREE char *resources = describe_resources(status);

    say("%s; Ray %s in %s, with the environment of %s; ready in %.1f s", resources,
        get_text(status, "ray_version"), get_text(status, "python"),
        get_text(status, "environment"), (double)get_number(status, "start_ms") / 1000);
}

void announce_how_to_connect(const json_t *status)
{
    AUTO_FREE char *job = cluster_job(status);

    say("serving until stopped. From another shell:\n"
        "    eval \"$(sray env --job %s)\"        then use `ray status` or `ray job submit`\n"
        "    sray exec --job %s python app.py   run a driver on the head\n"
        "    sray stop --job %s",
        job, job, job);
}
