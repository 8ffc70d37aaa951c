/* Ray installs the packages of a runtime_env in its temporary folder. Where that is in memory, a
 * copy of a whole venv would count against the job's, so those folders become links to a disk. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/state.h"
#include "ray/folder.h"
#include "util/files.h"

void packages_make_folder(struct agent *agent)
{
    if (!is_in_memory(agent->folder))
        return;

    AUTO_FREE char *disk = path_parent(agent->spill), *random = folder_new_path(disk);
    AUTO_FREE char *path = format("%s.packages", random);
    AUTO_FREE char *link = format("%s/" FOLDER_PACKAGES, agent->folder);
    /* Another agent on this node may be first, and the folder stays until the last has left. */
    if (symlink(path, link) == 0 ? mkdir(path, S_IRWXU) == 0 : errno == EEXIST) {
        agent->packages = path_read_link(link);
        return;
    }
    agent_report(agent, MESSAGE_WARNING, "cannot make %s (%s), so a runtime_env stays in memory",
                 path, strerror(errno));
}

void packages_move_to_disk(struct agent *agent)
{
    static const char *const kinds[] = {"pip", "uv", "conda", "py_modules_files"};
    AUTO_FREE char *rays =
        format("%s/" FOLDER_RAY "/session_latest/runtime_resources", agent->folder);

    for (size_t i = 0; agent->packages && i < LENGTH(kinds); i++) {
        AUTO_FREE char *link = format("%s/%s", rays, kinds[i]);
        AUTO_FREE char *target = format("%s/%s", agent->packages, kinds[i]);

        if (rmdir(link) < 0 && errno != ENOENT) /* it is a link already, or in use */
            continue;
        if (make_folders(rays, S_IRWXU) < 0 || make_folders(target, S_IRWXU) < 0 ||
            (symlink(target, link) < 0 && errno != EEXIST)) {
            agent_report(agent, MESSAGE_WARNING, "cannot keep a runtime_env in %s: %s", target,
                         strerror(errno));
        }
    }
}
