/* The Python that runs Ray. It is built into sray, so no node needs a file installed for it. */
#ifndef SRAY_RAY_SCRIPTS_H
#define SRAY_RAY_SCRIPTS_H

#define LAUNCH_SCRIPT "launch.py"

/* Writes the scripts into a folder. Returns 0, or -1 with errno set. */
int scripts_write(const char *folder);

#endif
