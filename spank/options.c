#include "options.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <getopt.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mistakes.h"
#include "values.h"

#define SLURMS_NO_VALUE "(null)"
#define SITE_PREFIX "plugstack.conf: "
#define NO_UNIT "the number has no unit right after it (a space ends a value that is not quoted), "

static bool is_text(const char *value)
{
    return *value != '\0';
}

static bool is_job(const char *value)
{
    return parse_job(value, &(struct job_name){0});
}

static bool is_words(const char *value)
{
    size_t size;

    return parse_words(value, NULL, &size) && size > 0;
}

/* sray finds the cluster and its files by what these set. */
static bool is_ray_flags(const char *value)
{
    static const char ours[] = "--head,--address,--port,--node-ip-address,--temp-dir,"
                               "--include-dashboard,--dashboard-host,--dashboard-port,"
                               "--ray-client-server-port";
    char words[OPTION_VALUE_MAX + 1];
    size_t size;

    if (!parse_words(value, words, &size))
        return false;
    for (char *word = words, *next; word < words + size; word = next) {
        next = word + strlen(word) + 1;
        word[strcspn(word, "=")] = '\0';
        if (list_has(ours, word))
            return false;
    }
    return size > 0;
}

static bool is_count(const char *value)
{
    return parse_count(value, &(int64_t){0});
}

static bool is_positive(const char *value)
{
    int64_t count;

    return parse_count(value, &count) && count > 0;
}

static bool is_switch(const char *value)
{
    return parse_switch(value, &(bool){false});
}

static bool is_time(const char *value)
{
    return parse_time(value, &(int64_t){0});
}

static bool is_time_or_never(const char *value)
{
    return is_never(value) || is_time(value);
}

static bool is_store_size(const char *value)
{
    double percent;
    int64_t bytes;

    if (parse_percent(value, &percent))
        return percent > 0 && percent <= 90;
    return parse_size(value, &bytes) && bytes >= OBJECT_STORE_MIN;
}

static bool is_network(const char *value)
{
    size_t length = strcspn(value, "/");
    char address[INET_ADDRSTRLEN] = "";
    int64_t bits;

    if (!value[length])
        return length > 0 && length < IF_NAMESIZE && !strpbrk(value, " \t\n,");
    if (length >= sizeof(address))
        return false;
    memcpy(address, value, length);
    return inet_pton(AF_INET, address, &(struct in_addr){0}) == 1 &&
           parse_count(value + length + 1, &bits) && bits <= 32;
}

static bool is_folder_pattern(const char *value)
{
    for (const char *mark = value; (mark = strchr(mark, '%'));) {
        if (!take_pattern_code(&mark, &(struct pattern_code){0}))
            return false;
    }
    return is_text(value);
}

static bool is_report_file(const char *value)
{
    return is_folder_pattern(value) && parse_report_format(value, &(bool){false});
}

static bool is_port_range(const char *value)
{
    int64_t low, high;

    return parse_range(value, &low, &high) && low >= 1024 && high <= 65535 &&
           high - low + 1 >= PORT_BLOCK_SIZE;
}

static bool is_short_folder(const char *value)
{
    return value[0] == '/' && strlen(value) <= TMPDIR_MAX;
}

static bool is_auth(const char *value)
{
    return strcmp(value, "token") == 0 || strcmp(value, "none") == 0;
}

static bool is_bare_number(const char *value)
{
    return isdigit((unsigned char)value[*value == '.']) && !value[strspn(value, "0123456789.")];
}

static const char *explain_comma(const char *value)
{
    const char *comma = strchr(value, ',');

    return comma && isdigit((unsigned char)comma[1])
               ? "a comma could mark decimals or thousands, so write decimals with a point"
               : NULL;
}

static const char *explain_size(const char *value)
{
    int64_t bytes;

    if (is_bare_number(value))
        return NO_UNIT "and Slurm would read megabytes where Ray reads bytes";
    if (parse_size(value, &bytes))
        return "Ray needs more than that";
    return explain_comma(value);
}

static const char *explain_limit(const char *value)
{
    size_t length = strlen(value);

    if (value[0] == '0' && !strpbrk(value, "123456789"))
        return "a time of zero could mean at once or never";
    if (is_bare_number(value))
        return NO_UNIT "and Slurm would read minutes where Ray reads seconds";
    if (length > 0 && isdigit((unsigned char)value[0]) && !strpbrk(value, ":-,") &&
        isdigit((unsigned char)value[length - 1]))
        return "the unit of its last number is not clear";
    return explain_comma(value);
}

static const char *explain_duration(const char *value)
{
    return is_never(value) ? "this wait always has a limit, which may be long"
                           : explain_limit(value);
}

/* clang-format off */
static const struct option_type
    job = {"JOB", FORM_PLAIN, is_job, NULL,
        "a job's id, such as 1234, or a step's, such as 1234.0"},
    path = {"PATH", FORM_PATH, is_text, NULL,
        "the path of an interpreter, a venv or a conda environment"},
    file = {"FILE", FORM_PATH, is_text, NULL,
        "the path of a file"},
    folder = {"DIR", FORM_PATH, is_folder_pattern, NULL,
        "a folder, in which % starts one of Slurm's filename "
        "patterns (%A %a %b %J %j %N %n %r %S %s %t %u %x), or is doubled for a % itself"},
    report_file = {"FILE", FORM_PATH, is_report_file, NULL,
        "a file whose name ends in .html or .json, such as report-%j.html; a % must start one of "
        "Slurm's filename patterns, or be doubled"},
    command = {"CMD", FORM_COMMAND, is_words, NULL,
        "a command, with every quote closed"},
    flags = {"FLAGS", FORM_FLAGS, is_ray_flags, NULL,
        "flags of `ray start`, with every quote closed, and none for the head's role, "
        "addresses, ports, temp folder or dashboard, which sray sets"},
    count = {"N", FORM_PLAIN, is_count, NULL,
        "a whole number, such as 0 or 4"},
    positive = {"N", FORM_PLAIN, is_positive, NULL,
        "a whole number from 1 up"},
    network = {"NAME|CIDR", FORM_PLAIN, is_network, NULL,
        "an interface, such as ib0, or an IPv4 subnet, such as 10.1.0.0/16"},
    toggle = {"on|off", FORM_PLAIN, is_switch, NULL,
        "on or off"},
    store_size = {"SIZE|N%", FORM_PLAIN, is_store_size, explain_size,
        "a size of 80M or more with its unit, such as 4G, or a percentage above 0 and up to 90%"},
    duration = {"TIME", FORM_PLAIN, is_time, explain_duration,
        "a time with its unit, such as 90s, 10m or 1:30:00"},
    limit = {"TIME", FORM_PLAIN, is_time_or_never, explain_limit,
        "never, or a time with its unit, such as 90s, 10m or 1:30:00"},
    notice = {"TIME", FORM_PLAIN, is_time_or_never, explain_limit,
        "off, or a time with its unit, such as 90s, 10m or 1:30:00"},
    port_range = {"LOW-HIGH", FORM_PLAIN, is_port_range, NULL,
        "32 or more ports within 1024-65535, such as 20000-28999"},
    short_folder = {"DIR", FORM_PATH, is_short_folder, NULL,
        "an absolute path of at most 19 bytes, since Ray's sockets go below it"},
    auth = {"token|none", FORM_KEYWORD, is_auth, NULL,
        "token or none"},
    list = {"LIST", FORM_PLAIN, is_text, NULL,
        "names with commas between them"};

const struct option_spec option_specs[OPTION_COUNT] = {
    [OPTION_CLUSTER] = {"cluster", SCOPE_WAY_IN, NULL, NULL,
        "Start a Ray cluster on the allocation, and run the command once, on its head."},
    [OPTION_WORKERS] = {"workers", SCOPE_WAY_IN, NULL, NULL,
        "Make the step's nodes Ray workers of this job's cluster, starting one if there is none. "
        "With no command, serve until stopped."},
    [OPTION_JOIN] = {"join", SCOPE_WAY_IN, &job, NULL,
        "Add the nodes to the Ray cluster of another job of yours."},
    [OPTION_PYTHON] = {"python", SCOPE_USER, &path, NULL,
        "The interpreter, venv or conda environment that has Ray (default: the first client's)."},
    [OPTION_SETUP] = {"setup", SCOPE_USER, &file, NULL,
        "A script to source on every node before Ray starts."},
    [OPTION_LAUNCHER] = {"launcher", SCOPE_USER, &command, NULL,
        "A prefix for Ray's processes, such as 'apptainer exec image.sif'."},
    [OPTION_ATTACH] = {"attach", SCOPE_USER, &toggle, "on",
        "Adapt ray.init() to the job's cluster, and give tasks the program's settings (default: on)."},
    [OPTION_FAST_START] = {"fast-start", SCOPE_USER, &toggle, "off",
        "Import Ray once on each node, and fork its workers from that process. The option alone "
        "means on (default: off)."},
    [OPTION_HEAD_CPUS] = {"head-cpus", SCOPE_USER, &count, NULL,
        "CPUs that the head offers to tasks (default: all)."},
    [OPTION_IFACE] = {"iface", SCOPE_USER, &network, NULL,
        "The network for Ray (default: the fastest that all nodes share)."},
    [OPTION_DASHBOARD] = {"dashboard", SCOPE_USER, &toggle, NULL,
        "Ray's dashboard and job API (default: on if installed and the head has 4G)."},
    [OPTION_OBJECT_STORE] = {"object-store", SCOPE_USER, &store_size, "30%",
        "The object store on each node (default: 30% of the job's memory there)."},
    [OPTION_SPILL] = {"spill", SCOPE_USER, &folder, NULL,
        "Where objects spill (default: a folder on a disk)."},
    [OPTION_LOGS] = {"logs", SCOPE_USER, &folder, NULL,
        "Always keep Ray's logs, in DIR/ray-JOBID (default: on failure, in ./ray-JOBID)."},
    [OPTION_MIN_NODES] = {"min-nodes", SCOPE_USER, &positive, NULL,
        "Go on while N nodes live (default: all)."},
    [OPTION_MAX_NODES] = {"max-nodes", SCOPE_USER, &positive, NULL,
        "Grow to N nodes while work waits, with one-node jobs like this one (default: do not grow)."},
    [OPTION_SHRINK_AFTER] = {"shrink-after", SCOPE_USER, &limit, "5m",
        "Give an added node back after it has been idle for so long (default: 5m)."},
    [OPTION_REQUEUE] = {"requeue", SCOPE_USER, &notice, "off",
        "So long before the time limit, or at preemption, warn the program and then requeue the "
        "job (default: off)."},
    [OPTION_MAX_REQUEUES] = {"max-requeues", SCOPE_USER, &count, "10",
        "The most requeues that sray asks for (default: 10)."},
    [OPTION_RECOVER] = {"recover", SCOPE_USER, &toggle, "off",
        "Restart a dead GCS or head raylet in place (default: off)."},
    [OPTION_USAGE] = {"usage", SCOPE_USER, &toggle, "on",
        "When a cluster ends after a minute or more, print a line on what it used (default: on)."},
    [OPTION_REPORT] = {"report", SCOPE_USER, &report_file, NULL,
        "Write a report on what the cluster used: a page for .html, or data for .json."},
    [OPTION_START_TIMEOUT] = {"start-timeout", SCOPE_USER, &duration, "5m",
        "The longest wait for the cluster to form (default: 5m)."},
    [OPTION_IDLE_TIMEOUT] = {"idle-timeout", SCOPE_USER, &limit, "never",
        "End the job after Ray has had no work and no driver for so long (default: never)."},
    [OPTION_CHECK] = {"check", SCOPE_USER, &toggle, "off",
        "Test the network before the command runs (default: off)."},
    [OPTION_ARGS] = {"args", SCOPE_USER, &flags, NULL,
        "More flags for `ray start` on every node."},
    [OPTION_HEAD_ARGS] = {"head-args", SCOPE_USER, &flags, NULL,
        "More flags for `ray start` on the head."},
    [OPTION_PORTS] = {"ports", SCOPE_SITE, &port_range, NULL,
        "The ports from which each cluster takes a block."},
    [OPTION_TMPDIR] = {"tmpdir", SCOPE_SITE, &short_folder, "/tmp",
        "A node-local folder for Ray's sockets and logs."},
    [OPTION_AUTH] = {"auth", SCOPE_SITE, &auth, "token",
        "Whether Ray asks for a token."},
    [OPTION_PARTITIONS] = {"partitions", SCOPE_SITE, &list, NULL,
        "The partitions in which clusters may run."},
    [OPTION_SCALE_LIMIT] = {"scale-limit", SCOPE_SITE, &count, "100",
        "The most jobs that one cluster may have queued or running."},
};
/* clang-format on */

__attribute__((format(printf, 2, 3))) static bool refuse(struct options *options,
                                                         const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    (void)vsnprintf(options->error, sizeof(options->error), pattern, arguments); /* may be cut */
    va_end(arguments);
    return false;
}

static bool refuse_variable(struct options *options, const struct option_spec *spec,
                            const char *value, const char *prefix)
{
    const struct option_type *type = spec->type;
    bool is_site = strcmp(prefix, SITE_PREFIX) == 0, is_slurm = strcmp(prefix, "--ray-") == 0;
    const char *cause = is_site    ? "Slurm does not expand variables in plugstack.conf"
                        : is_slurm ? "Slurm does not expand variables in #SBATCH lines"
                                   : "sray does not expand variables";
    const char *by_shell = is_site    ? ""
                           : is_slurm ? ", or give the option on the command line, where the shell "
                                        "expands it"
                                      : ", or put it in double quotes, where the shell expands it";
    const char *more = "";

    if (type == &folder)
        more = ". A folder can also use ~, %u for the user and %j for the job's id";
    else if (type == &report_file)
        more = ". The name can also use ~, %u for the user and %j for the job's id";
    else if (type == &path || type == &file)
        more = ". A path can also start with ~";
    else if (type == &command || type == &flags)
        more = ". To pass a $ on as it is, put it in single quotes inside the value";
    return refuse(options, "%s%s=%.200s has a variable, and %s; write the value out%s%s", prefix,
                  spec->name, value, cause, by_shell, more);
}

static bool check(struct options *options, const struct option_spec *spec, const char *value,
                  const char *prefix)
{
    const struct option_type *type = spec->type;
    bool is_in_words = type->form == FORM_COMMAND || type->form == FORM_FLAGS;
    const char *pasted = find_pasted_character(value, type->form == FORM_PATH);

    if (type->form == FORM_FLAGS ? is_an_option_not_for_ray(value) : is_an_option(value)) {
        return refuse(options, "%s%s needs a value, but got the option %.200s%s; write %s%s=%s%s",
                      prefix, spec->name, value,
                      type->form == FORM_FLAGS ? ", which is not a flag of `ray start`" : "",
                      *prefix == '-' ? prefix : "", spec->name, type->placeholder,
                      type->form == FORM_PATH ? ", with ./ before a name that starts with -" : "");
    }
    if (pasted) {
        return refuse(options, "%s%s=%.200s has %s, as text from a web page may; type it again",
                      prefix, spec->name, value, pasted);
    }
    if (is_in_words ? words_have_variable(value) : has_variable(value))
        return refuse_variable(options, spec, value, prefix);
    if (type->accepts(value))
        return true;

    const char *cause = type->explain ? type->explain(value) : NULL;
    return refuse(options, "%s%s=%.200s is not valid%s%s; give %s", prefix, spec->name, value,
                  cause ? ": " : "", cause ? cause : "", type->advice);
}

/* So that no reader of a value has to know its other spellings. */
static char *tidy_copy(const char *value, enum value_form form)
{
    const char *spaces = form == FORM_PLAIN || form == FORM_KEYWORD ? " \t\r\n" : "";

    value += strspn(value, spaces);

    size_t length = strlen(value);
    while (length > 0 && strchr(spaces, value[length - 1]))
        length--;

    char *kept = strndup(value, length);
    for (size_t i = 0; kept && form == FORM_KEYWORD && i < length; i++)
        kept[i] = (char)tolower((unsigned char)kept[i]);
    return kept;
}

int option_has_arg(enum option_id id)
{
    if (!option_specs[id].type)
        return no_argument;
    return id == OPTION_FAST_START ? optional_argument : required_argument;
}

bool options_set(struct options *options, enum option_id id, const char *value, const char *prefix)
{
    const struct option_spec *spec = &option_specs[id];

    if (!spec->type || !value)
        value = "";
    if (option_has_arg(id) == optional_argument && (!*value || strcmp(value, SLURMS_NO_VALUE) == 0))
        value = "on";
    if (strlen(value) > OPTION_VALUE_MAX)
        return refuse(options, "%s%s is over %d bytes long", prefix, spec->name, OPTION_VALUE_MAX);

    char *kept = tidy_copy(value, spec->type ? spec->type->form : FORM_PLAIN);
    if (!kept)
        return refuse(options, "out of memory");
    if (spec->type && !check(options, spec, kept, prefix)) {
        free(kept);
        return false;
    }
    free(options->values[id]);
    options->values[id] = kept;
    return true;
}

static bool add_site_value(struct options *options, enum option_id id, const char *value)
{
    const struct option_type *type = option_specs[id].type;
    char *joined;

    if (!options->values[id] || (type != &command && type != &flags))
        return options_set(options, id, value, SITE_PREFIX);
    if (asprintf(&joined, "%s %s", options->values[id], value) < 0)
        return refuse(options, "out of memory");
    bool accepted = options_set(options, id, joined, SITE_PREFIX);
    free(joined);
    return accepted;
}

bool options_set_site_key(struct options *options, const char *word)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &option_specs[id];
        size_t length = strlen(spec->name);

        if (spec->scope != SCOPE_WAY_IN && strncmp(word, spec->name, length) == 0 &&
            word[length] == '=')
            return add_site_value(options, id, word + length + 1);
    }
    return refuse(options, SITE_PREFIX "'%.200s' is not a KEY=VALUE of spank_ray(8)", word);
}

void options_clear(struct options *options)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        free(options->values[id]);
    *options = (struct options){0};
}

const char *option_variable(char name[OPTION_VARIABLE_MAX], const char *prefix, enum option_id id)
{
    stpcpy(stpcpy(name, prefix), option_specs[id].name);
    for (char *dash; (dash = strchr(name, '-'));)
        *dash = '_';
    return name;
}
