/* The Python that runs Ray. It is built into sray, so no node needs a file installed for it. */
#ifndef SRAY_RAY_SCRIPTS_H
#define SRAY_RAY_SCRIPTS_H

#define ENTER_SCRIPT "enter.py"
#define LAUNCH_SCRIPT "launch.py"
#define NOTEBOOK_SCRIPT "notebook_server.py"

/* Defines the string NAME_py as the text of a script. */
#define EMBED(folder, name)                                                                        \
    __asm__(".pushsection .rodata\n.global " #name "_py\n.hidden " #name "_py\n" #name "_py:\n"    \
            ".incbin \"lib/sray/" #folder "/" #name ".py\"\n.byte 0\n.popsection");                \
    extern const char name##_py[] __attribute__((visibility("hidden")))

/* Writes the scripts into a folder. Returns 0, or -1 with errno set. */
int scripts_write(const char *folder);

#endif
