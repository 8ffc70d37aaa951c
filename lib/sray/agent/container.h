/* A pyxis container on the agent's node. pyxis starts it, as for any step, around a command that
 * only waits. Ray and the user's command then go into it with `enroot exec`; see container_entry.h.
 */
#ifndef SRAY_AGENT_CONTAINER_H
#define SRAY_AGENT_CONTAINER_H

#include "slurm/pyxis.h"
#include "util/lines.h"

/* Called when it has started or failed to, and when it has ended. `error` is NULL if that was asked
 * for. */
typedef void container_fn(void *context, const char *error);

struct container {
    json_t *request; /* slurm/pyxis.h; NULL unless it is starting or runs */
    json_t *entry;   /* container_entry.h; NULL unless it runs */
    struct child srun;
    struct lines output;
    struct strv env; /* srun's */
    int input, pipe; /* the command that waits reads one of them, until nobody has that open */
    char *folder;
    bool is_ending;
    container_fn *callback;
    void *context;
};

struct container_order {
    json_t *request;
    enum container_use use;
    const json_t *share;      /* slurm/job.h */
    const char *folder;       /* the job's on this node, where the entry goes */
    struct strv paths, files; /* to be mounted where they are; the second read-only */
};

/* Returns why it cannot, to be freed; or NULL. */
char *container_start(struct container *container, const struct container_order *order,
                      container_fn *callback, void *context);

void container_end(struct container *container);

/* Ends it once the user's command has left it, and waits until pyxis has saved and removed it. */
void container_finish(struct container *container);

/* Whether the process is the srun that holds it, or one of srun's own. */
bool container_owns(const struct container *container, pid_t pid);

#endif
