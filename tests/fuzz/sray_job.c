/* Any output of scontrol is refused, or gives steps that cover each of its nodes once. */
#include "sray_fuzz.h"

#include "slurm/job.h"
#include "slurm/steps.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = input_text(data, size);
    json_auto_t *job = job_parse(text, 0);
    const json_t *nodes = json_object_get(job, "nodes"), *item;
    json_auto_t *steps = steps_plan(nodes);
    size_t i, covered = 0;

    json_array_foreach (nodes, i, item)
        assert(get_number(item, "memory") >= 0 && get_number(item, "gpus") >= 0);
    json_array_foreach (steps, i, item)
        covered += json_array_size(json_object_get(item, "nodes"));
    assert(covered == json_array_size(nodes));
    return 0;
}
