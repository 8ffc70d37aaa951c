/* The nodes' stacks, merged: for `sray stack`, and for the logs before the time limit. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "inspect/stacks.h"
#include "ray/folder.h"
#include "ray/log_files.h"
#include "server/state.h"
#include "util/hostlist.h"
#include "util/message.h"

json_t *stacks_of_nodes(const struct server *server, const struct strv *names)
{
    AUTO_STRV struct strv silent = {0};
    json_auto_t *sets = list_new();
    const struct member *member;

    for_each_member (member, server) {
        const struct node *node = member->node;

        if (!node_can_answer(&server->core, node, QUESTION_STACKS) ||
            (names->count > 0 && !strv_contains(names, node->name)))
            continue;
        if (member->stacks && !node_is_silent(&server->core, node, QUESTION_STACKS))
            list_add(sets, json_incref(member->stacks));
        else
            strv_add(&silent, node->name);
    }

    json_t *stacks = stacks_merge(sets);
    AUTO_FREE char *list = hostlist_compress(&silent);
    if (silent.count > 0)
        stacks_note(stacks, "no answer came from %s, which may be frozen or cut off", list);
    return stacks;
}

struct saving {
    const char *folder;
    char *text;
    int error;
};

static void save(void *context)
{
    struct saving *saving = context;
    AUTO_FREE char *as_a_nodes = format("%s/.", saving->folder);

    if (log_file_store(as_a_nodes, FOLDER_STACKS, true, saving->text, strlen(saving->text)) < 0)
        saving->error = errno;
}

static void on_saved(void *context)
{
    AUTO_FREE struct saving *saving = context;
    AUTO_FREE char *error = logs_describe_failure(saving->folder, saving->error);

    if (saving->error)
        say("warning: %s", error);
    else
        say("the job is near its time limit; the stacks of its drivers and workers are in "
            "%s/" FOLDER_STACKS,
            saving->folder);
    free(saving->text);
}

void stacks_save(struct server *server)
{
    json_auto_t *stacks = stacks_of_nodes(server, &(struct strv){0});
    struct saving *saving = allocate(sizeof(*saving));

    *saving = (struct saving){server->plan->logs, .text = stacks_text(stacks)};
    background_add(&server->log_writer, save, on_saved, saving);
}
