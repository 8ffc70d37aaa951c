/* spin SECONDS: a task for HyperQueue, whose tasks are programs. */
#include <stdlib.h>

#include "work.h"

int main(int argc, char **argv)
{
    spin_for(argc > 1 ? strtod(argv[1], NULL) : 0);
    return EXIT_SUCCESS;
}
