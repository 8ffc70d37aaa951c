/* A stand-in for NVIDIA's libcuda.so.1, which says that there is no GPU. PyPI's Legate needs that
 * library even to compute on CPUs. */
#include <string.h>

enum {
    NO_DEVICE = 100
};

typedef void (*function)(void);

/* NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's */
int cuGetErrorName(int error, const char **text);
int cuGetErrorString(int error, const char **text) __attribute__((alias("cuGetErrorName")));
int cuInit(void);
int cuMemFreeHost(void) __attribute__((alias("cuInit")));
int cuMemFree_v2(void) __attribute__((alias("cuInit")));
int cuGetProcAddress(const char *name, function *found);
int cuGetProcAddress_v2(const char *name, function *found)
    __attribute__((alias("cuGetProcAddress")));

int cuGetErrorName(int error, const char **text)
{
    *text = error == NO_DEVICE ? "no device" : "unknown";
    return 0;
}

int cuInit(void)
{
    return NO_DEVICE;
}

int cuGetProcAddress(const char *name, function *found)
{
    *found = strstr(name, "cuGetError") ? (function)cuGetErrorName : (function)cuInit;
    return 0;
}
/* NOLINTEND(readability-identifier-naming) */
