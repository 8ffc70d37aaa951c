#include "cluster/store/blob.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)
#define LARGE (4 * HUGE_PAGE)
#define LARGEST_SPARE ((size_t)256 << 20)

_Static_assert(alignof(max_align_t) >= CLUSTER_ALIGNMENT, "malloc must align blobs");

/* Page faults are most of the cost of filling a large blob, so the last one dropped is kept. */
static _Atomic(struct blob *) spare;

/* It only helps, so a failure changes nothing. */
static void advise(struct blob *blob, size_t size, int advice)
{
    size_t skip = -(uintptr_t)blob->bytes % HUGE_PAGE;

    (void)madvise(blob->bytes + skip, (size - skip) / HUGE_PAGE * HUGE_PAGE, advice);
}

static struct blob *allocate_large(size_t size)
{
    struct blob *blob = atomic_exchange(&spare, NULL);

    if (blob && blob->size >= size && blob->size / 2 <= size)
        return blob;
    free(blob);
    if ((blob = malloc(sizeof *blob + size + 1)))
        advise(blob, size, MADV_HUGEPAGE);
    return blob;
}

void blob_free_spare(void)
{
    free(atomic_exchange(&spare, NULL));
}

struct blob *blob_new(size_t size)
{
    struct blob *blob = size >= LARGE ? allocate_large(size) : malloc(sizeof *blob + size + 1);

    if (!blob)
        return NULL;
    blob->references = 1;
    blob->is_mapped = false;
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
    if (!blob || --blob->references)
        return;
    if (blob->is_mapped) {
        (void)munmap(blob, sizeof *blob + blob->size + 1); /* fails only for a wrong range */
        return;
    }
    if (blob->size >= LARGE && blob->size <= LARGEST_SPARE) {
        advise(blob, blob->size, MADV_FREE); /* the kernel takes it back if memory runs short */
        blob = atomic_exchange(&spare, blob);
    }
    free(blob);
}

const char *blob_bytes(const struct blob *blob)
{
    static const alignas(CLUSTER_ALIGNMENT) char empty[1];

    return blob ? blob->bytes : empty;
}
