/* Room on disk for what does not fit in memory. */
#ifndef CLUSTER_DISK_H
#define CLUSTER_DISK_H

#include "cluster/store/blob.h"

/* Where there is no spill folder: TMPDIR, or /var/tmp. */
const char *disk_default_folder(void);

/* Makes a file with no name, whose blocks are set aside, so that writing to it cannot fail. */
int disk_reserve(const char *folder, size_t size, int *fd);

/* As blob_new(), in such a file. */
int disk_blob_new(const char *folder, size_t size, struct blob **blob);
/* Takes a filled one's pages out of the process, which finds them again if it reads them. */
void disk_blob_page_out(struct blob *blob);

#endif
