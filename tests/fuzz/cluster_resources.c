/* The bridge's list of nodes, and a shape from a worker, and the arithmetic on both. */
#include "cluster_fuzz.h"

#include "cluster/ray/bridge.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct node one = {"n1", {2, {{"CPU", 4L * UNITS}, {"GPU", UNITS}}}};
    struct shape shape;
    struct blob *list;

    if (shape_decode(&shape, data, size)) {
        require(shape_size(&shape) == size);
        if (node_slots(&one, &shape) == 0)
            require(shape_refuse(&shape, &one, 1) == CLUSTER_ERESOURCES);
        json_decref(needs_to_json(&shape.needs));
    }
    if (nodes_from_json((const char *)data, size, &list) == 0) {
        const struct node *nodes = (const void *)list->bytes;
        size_t count = list->size / sizeof *nodes;

        if (nodes_slots(nodes, count, &default_shape) == 0)
            require(shape_refuse(&default_shape, nodes, count) == CLUSTER_ERESOURCES);
        blob_drop(list);
    }
    return 0;
}
