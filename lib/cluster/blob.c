#include "cluster/blob.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

_Static_assert(alignof(max_align_t) >= CLUSTER_ALIGNMENT, "malloc must align blobs");

/* Page faults are most of the cost of filling a large buffer. */
static void prefer_huge_pages(char *bytes, size_t size)
{
    size_t skip = -(uintptr_t)bytes % HUGE_PAGE;

    (void)madvise(bytes + skip, (size - skip) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

struct blob *blob_new(size_t size)
{
    struct blob *blob = malloc(sizeof *blob + size + 1);

    if (!blob)
        return NULL;
    if (size >= 4 * HUGE_PAGE)
        prefer_huge_pages(blob->bytes, size);
    blob->references = 1;
    blob->size = size;
    blob->bytes[size] = '\0';
    return blob;
}

struct blob *blob_printf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    struct blob *blob = length < 0 ? NULL : blob_new((size_t)length);
    if (!blob)
        return NULL;
    va_start(arguments, format);
    (void)vsnprintf(blob->bytes, blob->size + 1, format, arguments);
    va_end(arguments);
    return blob;
}

int check_size(size_t size)
{
    if (size > CLUSTER_MAX_SIZE)
        return fail(CLUSTER_ETOOBIG, "%zu bytes is over the limit of %d GiB; split the data", size,
                    (int)(CLUSTER_MAX_SIZE >> 30));
    return 0;
}

int blob_from_user(const void *data, size_t size, struct blob **blob)
{
    *blob = NULL;
    if (size == 0)
        return 0;
    if (!data)
        return fail(CLUSTER_EINVAL, "the data is NULL, but its size is %zu", size);

    int error = check_size(size);
    if (error)
        return error;
    *blob = blob_new(size);
    if (!*blob)
        return fail_memory();
    memcpy((*blob)->bytes, data, size);
    return 0;
}

struct blob *blob_hold(struct blob *blob)
{
    if (blob)
        blob->references++;
    return blob;
}

void blob_drop(struct blob *blob)
{
    if (blob && --blob->references == 0)
        free(blob);
}

const char *blob_bytes(const struct blob *blob)
{
    static const alignas(CLUSTER_ALIGNMENT) char empty[1];

    return blob ? blob->bytes : empty;
}
