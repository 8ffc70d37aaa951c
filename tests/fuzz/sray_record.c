/* A record that decodes also encodes, on one line, and decodes to the same again. */
#include "sray_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *record = record_decode((const char *)data, size);

    if (record) {
        AUTO_FREE char *line = record_encode(record);
        json_auto_t *again = record_decode(line, strlen(line));

        assert(!strchr(line, '\n') && json_equal(record, again));
    }
    return 0;
}
