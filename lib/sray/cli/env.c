/* sray env: the exports that a client needs. */
#include <stdlib.h>

#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "proto/credentials.h"
#include "ray/hook.h"
#include "ray/variables.h"
#include "util/message.h"
#include "util/process.h"

static void print_exports(struct strv entries, bool only_if_unset)
{
    for (size_t i = 0; i < entries.count; i++) {
        AUTO_FREE char *name = env_name(entries.items[i]);
        AUTO_FREE char *value = shell_quote(env_get(&entries, name));

        if (!only_if_unset || !getenv(name))
            print("export %s=%s\n", name, value);
    }
    strv_clear(&entries);
}

/* The token's file is on the job's nodes alone. The shell fetches the token itself, so that it is
 * in no output that could end up in a log, and no file is left behind. The hook knows it by its
 * digest, and keeps it from other servers. */
static void print_token_export(const json_t *status, const char *token)
{
    AUTO_FREE char *sray = shell_quote(process_self()), *job = cluster_job(status);
    AUTO_FREE char *digest = credential_make(token, "sray env", NULL);

    print("export RAY_AUTH_TOKEN=\"$(%s dashboard --token --job %s)\"\n", sray, job);
    print("export SRAY_TOKEN_DIGEST=%s\n", digest);
}

int env_main(int argc, char **argv)
{
    struct usage usage = {.purpose = "Print the exports that a client needs: eval \"$(sray env)\""};
    struct target target = target_find(arguments_parse(argc, argv, &usage).job);
    enum audience audience = target.is_outside ? FOR_OUTSIDER : FOR_COMMAND;
    struct message request = {MESSAGE_GET_STATUS, .get_status.client_follows = target.is_outside};
    AUTO_MESSAGE struct message answer = target_ask(&target, &request);
    const json_t *status = answer.status.status;
    AUTO_FREE char *hosts = cluster_hosts(status), *problem = hook_problem();
    AUTO_STRV struct strv env = env_current();
    struct strv variables = cluster_variables(status, hosts, audience);

    if (problem) /* on this host; the cluster has said so of its own */
        env_unset(&variables, VARIABLE_HOOK);
    print("unset RAY_AUTH_TOKEN RAY_AUTH_TOKEN_PATH RAY_API_SERVER_ADDRESS " VARIABLE_HOOK "\n");
    print_exports(variables_extensions(&env, &variables), false);
    print_exports(variables, false);
    print_exports(cluster_defaults(status, audience), true);
    if (target.is_outside && *answer.status.token)
        print_token_export(status, answer.status.token);
    return EXIT_SUCCESS;
}
