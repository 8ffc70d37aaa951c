/* A node list is refused, or its names compress and expand back to themselves. */
#include "sray_fuzz.h"

#include "util/hostlist.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = input_text(data, size);
    AUTO_STRV struct strv names = {0}, again = {0};

    if (hostlist_expand(text, &names)) {
        AUTO_FREE char *list = hostlist_compress(&names);

        assert(hostlist_expand(list, &again) && is_same_list(&names, &again));
    }
    assert(names.count <= HOSTLIST_MAX);
    return 0;
}
