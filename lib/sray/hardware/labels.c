#include "hardware/labels.h"

#include <string.h>

#include "hardware/fabric.h"
#include "util/record.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    MAX_LABEL = 63
};

/* Ray takes letters and digits, with "_", "." and "-" between them. */
static void put_label(json_t *labels, const char *key, const char *text)
{
    char value[MAX_LABEL + 1];
    size_t length = 0;

    for (text += strcspn(text, ALPHANUMERIC); *text && length < MAX_LABEL; text++) {
        if (strchr(ALPHANUMERIC "_.", *text))
            value[length++] = *text;
        else if (length > 0 && value[length - 1] != '-')
            value[length++] = '-';
    }
    while (length > 0 && !strchr(ALPHANUMERIC, value[length - 1]))
        length--;
    value[length] = '\0';
    if (length > 0)
        put_text(labels, key, value);
}

json_t *labels_for(const json_t *report)
{
    json_auto_t *ports = fabric_best_ports(json_object_get(report, "rdma"));
    int numa_count = (int)get_number(json_object_get(report, "topology"), "numa_count");
    json_t *labels = record_new();

    if (numa_count > 0)
        put_textf(labels, "sray/numa-nodes", "%d", numa_count);
    put_label(labels, "sray/gpu-vendor", get_text(report, "gpu_vendor"));
    put_label(labels, "sray/gpu-model", get_text(report, "gpu_model"));
    put_label(labels, "sray/fabric", get_text_or(json_array_get(ports, 0), "kind", "tcp"));
    return labels;
}
