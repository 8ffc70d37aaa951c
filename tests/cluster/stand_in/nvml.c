/* A stand-in for NVIDIA's libnvidia-ml.so.1, in which card 0 is busy and card 1 is idle. It shows
 * only that sray loads the library and reports what it is told. */
#include <stdint.h>

enum {
    NOT_FOUND = 6
};

static unsigned busy_percent[] = {80, 0};

/* NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's */
int nvmlInit_v2(void);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned **device);
int nvmlDeviceGetHandleByUUID(const char *uuid, unsigned **device);
int nvmlDeviceGetUtilizationRates(const unsigned *device, unsigned percent[2]);
int nvmlDeviceGetMemoryInfo(const unsigned *device, unsigned long long bytes[3]);

int nvmlInit_v2(void)
{
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned **device)
{
    *device = &busy_percent[index % 2];
    return index < 2 ? 0 : NOT_FOUND;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, unsigned **device)
{
    (void)uuid, (void)device;
    return NOT_FOUND;
}

int nvmlDeviceGetUtilizationRates(const unsigned *device, unsigned percent[2])
{
    percent[0] = *device;
    percent[1] = 7;
    return 0;
}

int nvmlDeviceGetMemoryInfo(const unsigned *device, unsigned long long bytes[3])
{
    bytes[0] = UINT64_C(80) << 30;
    bytes[2] = (uint64_t)*device << 29;
    bytes[1] = bytes[0] - bytes[2];
    return 0;
}
/* NOLINTEND(readability-identifier-naming) */
