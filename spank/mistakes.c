#include "mistakes.h"

#include <ctype.h>
#include <string.h>

#include "options.h"
#include "values.h"

#define NO_BREAK_SPACE "\u00a0"

enum {
    SHORTEST_ABBREVIATION = 3
};

static bool starts_variable(const char *text, const char *at)
{
    /* Within a name, as in cost$5, the rarer forms are more likely a part of it. */
    bool starts_name = at == text || strchr("/._-", at[-1]);

    if (*at == '`')
        return starts_name && strchr(at + 1, '`');
    if (*at != '$' || !at[1])
        return false;
    return isalpha((unsigned char)at[1]) || strchr("_{", at[1]) ||
           (starts_name && strchr("($0123456789", at[1]));
}

static const char *find_variable(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (starts_variable(text, at))
            return at;
    }
    return NULL;
}

bool has_variable(const char *text)
{
    return find_variable(text) != NULL;
}

/* What a shell would not expand either is meant as it stands. */
static void hide_quoted_variables(char *text)
{
    for (char quote = '\0'; *text; text++) {
        bool is_escaped = *text == '\\' && quote != '\'' && text[1];

        text += is_escaped;
        if ((is_escaped || quote == '\'') && strchr("$`", *text))
            *text = '?';
        else if (!is_escaped && *text == quote)
            quote = '\0';
        else if (!is_escaped && !quote && strchr("'\"", *text))
            quote = *text;
    }
}

/* $IMAGE and --bind=/scratch/$USER are slips. A script, NAME=$VALUE and pa$word need not be. */
static bool is_variable_or_path_with_one(const char *word)
{
    const char *operand = word[0] == '-' && strchr(word, '=') ? strchr(word, '=') + 1 : word;
    const char *variable = find_variable(operand);

    return variable && variable < operand + strcspn(operand, "= \t\n") &&
           (variable == operand || strchr(operand, '/'));
}

static bool is_shell_name(const char *word)
{
    const char *slash = strrchr(word, '/');

    return list_has("sh,ash,bash,dash,ksh,zsh,csh,tcsh,fish", slash ? slash + 1 : word);
}

bool words_have_variable(const char *text)
{
    char line[OPTION_VALUE_MAX + 1], words[OPTION_VALUE_MAX + 1];
    bool has_shell = false;
    size_t size;

    if (!memccpy(line, text, '\0', sizeof(line)))
        return false;
    hide_quoted_variables(line);
    if (!parse_words(line, words, &size))
        return false;
    for (const char *word = words; word < words + size; word += strlen(word) + 1) {
        if (has_shell && word[0] == '-' && word[1] != '-' && strchr(word, 'c'))
            return false; /* the rest is for that shell to expand */
        if (is_variable_or_path_with_one(word))
            return true;
        has_shell |= is_shell_name(word);
    }
    return false;
}

bool is_an_option(const char *value)
{
    return value[0] == '-' && (value[1] == '-' || isalpha((unsigned char)value[1]));
}

/* Of sbatch, salloc, srun and pyxis, less --resources and --verbose, which `ray start` has too. A
 * list of Ray's flags would be shorter, but would refuse those of its next release. */
static const char slurm_options[] =
    "accel-bind,account,acctg-freq,array,batch,bb,bbf,bcast-exclude,begin,bell,chdir,"
    "cluster-constraint,clusters,comment,compress,consolidate-segments,constraint,container-id,"
    "container-image,container-mounts,container-name,container-workdir,contiguous,core-spec,"
    "cores-per-socket,cpu-bind,cpu-freq,cpus-per-gpu,cpus-per-task,deadline,delay-boot,dependency,"
    "disable-status,distribution,epilog,error,exact,exclude,exclusive,export-file,"
    "external-launcher,extra-node-info,get-user-env,gid,gpu-bind,gpu-freq,gpus-per-node,"
    "gpus-per-socket,gpus-per-task,gres-flags,het-group,hint,hold,ignore-pbs,immediate,input,"
    "job-name,jobid,kill-command,kill-on-bad-exit,kill-on-invalid-dep,label,licenses,mail-type,"
    "mail-user,mcs-label,mem-bind,mem-per-cpu,mem-per-gpu,mem-update,mincpus,mpi,msg-timeout,"
    "multi-prog,network,nice,no-allocate,no-bell,no-kill,no-requeue,no-shell,nodefile,nodelist,"
    "nodes,ntasks-per-core,ntasks-per-gpu,ntasks-per-node,ntasks-per-socket,oom-kill-step,"
    "open-mode,output,overcommit,overlap,oversubscribe,parsable,partition,power,prefer,"
    "preserve-env,priority,profile,prolog,propagate,pty,qos,quiet,quit-on-interrupt,reboot,"
    "relative,requeue,reservation,resv-ports,segment,send-libs,signal,slurmd-debug,"
    "sockets-per-node,spread-job,spread-segments,stepmgr,switches,task-epilog,task-prolog,"
    "tasks-per-node,test-only,thread-spec,threads-per-core,time-min,tmp,tres-bind,tres-per-task,"
    "uid,unbuffered,usage,use-min-nodes,wait-all-nodes,wait-for-children,wckey,whole,wrap,x11";

/* Slurm takes the start of a name for the name. So the list needs no --time beside --time-min. */
static bool abbreviates(const char *name, size_t length, const char *whole)
{
    return strncmp(whole, name, length) == 0 &&
           (length >= SHORTEST_ABBREVIATION || length == strcspn(whole, ","));
}

static bool is_slurms(const char *name, size_t length)
{
    for (const char *known = slurm_options; *known; known += *known == ',') {
        if (abbreviates(name, length, known))
            return true;
        known += strcspn(known, ",");
    }
    return false;
}

static bool is_ours(const char *name, size_t length)
{
    size_t prefix = strlen("ray-");
    bool has_prefix = strncmp(name, "ray-", prefix) == 0;

    for (int id = 0; id < OPTION_COUNT; id++) {
        const char *known = option_specs[id].name;

        if (has_prefix ? abbreviates(name + prefix, length - prefix, known)
                       : length == strlen(known) && abbreviates(name, length, known))
            return true;
    }
    return strcmp(name, "dry-run") == 0;
}

bool is_an_option_not_for_ray(const char *value)
{
    if (!is_an_option(value))
        return false;
    if (value[1] != '-')
        return value[1] != 'v'; /* the only short flag of `ray start` */

    const char *name = value + strlen("--");
    size_t length = strcspn(name, "= \t\n");
    return !*name || is_slurms(name, length) || is_ours(name, length);
}

static bool starts_with_any(const char *text, const char *one, const char *other)
{
    return strncmp(text, one, strlen(one)) == 0 || strncmp(text, other, strlen(other)) == 0;
}

const char *find_pasted_character(const char *value, bool is_path)
{
    char quote = '\0';

    for (const char *at = value; *at; at++) {
        bool starts_word = at == value || (!is_path && !quote && strchr(" =", at[-1]));
        bool starts_key = !is_path && at > value && at[-1] == '{';

        if (!is_path && (quote ? *at == quote : strchr("'\"", *at) != NULL))
            quote = (char)(quote ? 0 : *at);
        if (!quote && strncmp(at, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0 &&
            (!is_path || at == value || strchr("-#", at[strlen(NO_BREAK_SPACE)])))
            return "a no-break space";
        if ((starts_word || starts_key) && starts_with_any(at, "\u2018", "\u201c"))
            return "a curly quote";
        if (starts_word && starts_with_any(at, "\u2013", "\u2014"))
            return "a long dash";
    }
    return NULL;
}
