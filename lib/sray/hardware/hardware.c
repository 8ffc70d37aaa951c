#include "hardware/hardware.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hardware/fabric.h"
#include "hardware/interfaces.h"
#include "hardware/labels.h"
#include "hardware/network_defaults.h"
#include "hardware/topology.h"
#include "util/io.h"
#include "util/message.h"
#include "util/record.h"

struct hardware {
    json_t *report;
    struct gpus gpus;
};

static void put_host(json_t *report)
{
    AUTO_FREE char *boot = read_field("/proc/sys/kernel/random/boot_id", "");
    struct stat network;

    if (boot && stat("/proc/self/ns/net", &network) == 0)
        put_textf(report, "host", "%s/%llu", boot, (unsigned long long)network.st_ino);
}

static char *card_model(const struct cards *cards, enum gpu_vendor vendor)
{
    AUTO_FREE char *nvidia =
        format("/proc/driver/nvidia/gpus/%s/information", cards->first[vendor]);
    AUTO_FREE char *other = format("/sys/bus/pci/devices/%s/product_name", cards->first[vendor]);

    return vendor == GPU_NVIDIA ? read_field(nvidia, "Model:") : read_field(other, "");
}

static json_t *confine(hwloc_topology_t topology, const struct share *share, struct strv *warnings)
{
    hwloc_cpuset_t cpus = hwloc_bitmap_dup(hwloc_topology_get_allowed_cpuset(topology));

    if (!cpus)
        die("out of memory");
    if (hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD) < 0)
        strv_addf(warnings, "cannot read the CPU affinity: %s", strerror(errno));

    const char *reason = topology_choose_cpus(topology, share, cpus);
    if (share->cpus > 0 && hwloc_set_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS) < 0) {
        strv_addf(warnings, "cannot keep Ray on the job's CPUs: %s", strerror(errno));
        reason = "not confined: the kernel refused";
    }

    json_t *record = topology_describe(topology, cpus);
    put_text(record, "reason", reason);
    hwloc_bitmap_free(cpus);
    return record;
}

/* Returns the cards, which are looked for only if the job may have some. */
static struct cards survey_machine(json_t *report, const struct share *share, struct strv *warnings)
{
    bool in_slurm = share->cpus > 0;
    hwloc_topology_t topology = topology_load(NULL, !in_slurm || gpus_allocated(share->env) > 0);

    if (!topology) {
        strv_addf(warnings, "cannot read the topology, so Ray is not kept on the job's CPUs: %s",
                  strerror(errno));
        put_number(report, "cpus", in_slurm ? share->cpus : sysconf(_SC_NPROCESSORS_ONLN));
        return (struct cards){0};
    }

    json_t *placement = confine(topology, share, warnings);
    struct cards cards = topology_cards(topology);
    put_number(report, "cpus", in_slurm ? share->cpus : get_number(placement, "threads"));
    put(report, "topology", placement);
    hwloc_topology_destroy(topology);
    return cards;
}

static void survey_gpus(struct hardware *hardware, const struct share *share,
                        const struct cards *cards, struct strv *warnings)
{
    hardware->gpus = gpus_choose(cards, share->env, share->cpus > 0, warnings);
    put_number(hardware->report, "gpus", hardware->gpus.count);
    if (hardware->gpus.count == 0)
        return;

    AUTO_FREE char *model = share->gpu_type && *share->gpu_type
                                ? copy(share->gpu_type)
                                : card_model(cards, hardware->gpus.vendor);
    put_text(hardware->report, "gpu_vendor", gpu_vendor_name(hardware->gpus.vendor));
    put_text(hardware->report, "gpu_model", model);
    put_strv(hardware->report, "gpu_masks", &hardware->gpus.masks);
}

static void survey_network(json_t *report, struct strv *warnings)
{
    json_t *ports = fabric_survey(warnings);

    if (json_array_size(ports) > 0)
        fabric_warn(ports, fabric_raise_locked_memory(), warnings);
    put_host(report);
    put(report, "interfaces", interfaces_survey(ports, warnings));
    put(report, "rdma", ports);
}

struct hardware *hardware_survey(const struct share *share)
{
    struct hardware *hardware = allocate(sizeof(*hardware));
    AUTO_STRV struct strv warnings = {0};

    hardware->report = record_new();
    struct cards cards = survey_machine(hardware->report, share, &warnings);
    survey_gpus(hardware, share, &cards, &warnings);
    survey_network(hardware->report, &warnings);
    put(hardware->report, "labels", labels_for(hardware->report));
    put_strv(hardware->report, "warnings", &warnings);
    return hardware;
}

json_t *hardware_report(const struct hardware *hardware)
{
    return hardware->report;
}

const struct gpus *hardware_gpus(const struct hardware *hardware)
{
    return &hardware->gpus;
}

void hardware_set_gpu_masks(const struct hardware *hardware, struct strv *env)
{
    gpus_set_masks(&hardware->gpus, env);
}

struct strv hardware_network_defaults(const struct hardware *hardware, const char *interface,
                                      const struct strv *env)
{
    AUTO_STRV struct strv settings = network_settings(env, "/etc");

    return network_defaults(hardware->report, interface, &settings);
}
