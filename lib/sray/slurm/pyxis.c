#include "slurm/pyxis.h"

#include <string.h>

#include "handover.h"
#include "util/env.h"

#define FLAG "--container-"

/* Slurm has --container, --container-id and --container-type of its own. */
static bool is_flag(const char *word)
{
    return starts_with(word, "--no-container-") ||
           (starts_with(word, FLAG) && !starts_with(word, FLAG "id") &&
            !starts_with(word, FLAG "t"));
}

struct strv pyxis_take_flags(struct strv *words, size_t count)
{
    struct strv flags = {0};

    count = count < words->count ? count : words->count;
    for (size_t i = 0; i < count;) {
        const char *word = words->items[i], *next = i + 1 < count ? words->items[i + 1] : "-";
        bool is_apart = next[0] != '-' && !strchr(word, '=');

        if (!is_flag(word)) {
            i++;
            continue;
        }
        strv_addf(&flags, "%s%s%s", word, is_apart ? "=" : "", is_apart ? next : "");
        for (int taken = 0; taken <= is_apart; taken++, count--)
            strv_remove(words, i);
    }
    return flags;
}

/* srun has refused a flag so short that it could be two. */
static const char *value_in(const char *flag, const char *name)
{
    const char *value = starts_with(flag, FLAG) ? strchr(flag, '=') : NULL;

    return value && strncmp(flag + strlen(FLAG), name, (size_t)(value - flag) - strlen(FLAG)) == 0
               ? value + 1
               : NULL;
}

const char *pyxis_value(const json_t *request, const char *name)
{
    const json_t *flags = json_object_get(request, "flags");
    const char *value = NULL;

    for (size_t i = json_array_size(flags); i-- > 0 && !value;) {
        const char *flag = json_string_value(json_array_get(flags, i));

        value = flag ? value_in(flag, name) : NULL;
    }
    return value;
}

/* Slurm's copy of an option of sbatch or salloc, for later sruns. */
static void add_inherited(struct strv *flags, const char *entry)
{
    AUTO_FREE char *name = env_name(entry + strlen(PYXIS_INHERITED_PREFIX));
    const char *value = strchr(entry, '=');
    bool has_value = value && value[1] && strcmp(value, "=(null)") != 0;

    for (char *letter = name; (letter = strchr(letter, '_'));)
        *letter = '-';
    strv_addf(flags, "--%s%s", name, has_value ? value : "");
}

json_t *pyxis_request(const struct strv *given, const struct strv *env, const char *directory)
{
    static const char *const read_by_them[] = {(PYXIS_VARIABLE_PREFIX "*"), "ENROOT_*", "NVIDIA_*",
                                               "MELLANOX_*", NULL};
    /* These become flags, since sray must know or change them. */
    static const char *const defaults[][2] = {{"image", PYXIS_VARIABLE_PREFIX "IMAGE"},
                                              {"name", PYXIS_VARIABLE_PREFIX "NAME"},
                                              {"mounts", PYXIS_VARIABLE_PREFIX "MOUNTS"},
                                              {"save", PYXIS_VARIABLE_PREFIX "SAVE"},
                                              {"unshare", PYXIS_VARIABLE_PREFIX "UNSHARE"}};
    AUTO_STRV struct strv flags = {0}, variables = {0};
    json_auto_t *request = record_new();

    for (size_t i = 0; i < env->count; i++) {
        if (starts_with(env->items[i], PYXIS_INHERITED_PREFIX))
            add_inherited(&flags, env->items[i]);
        else if (env_matches(env->items[i], read_by_them))
            strv_add(&variables, env->items[i]);
    }
    strv_add_all(&flags, given->items);
    put_strv(request, "flags", &flags);
    for (size_t i = 0; i < LENGTH(defaults); i++) {
        const char *value = env_get(env, defaults[i][1]);

        if (value && !pyxis_value(request, defaults[i][0]))
            strv_addf(&flags, FLAG "%s=%s", defaults[i][0], value);
        env_unset(&variables, defaults[i][1]);
    }
    put_strv(request, "flags", &flags);
    put_strv(request, "variables", &variables);
    put_text(request, "directory", directory);
    return pyxis_value(request, "image") || pyxis_value(request, "name") ? json_incref(request)
                                                                         : NULL;
}

struct strv pyxis_flags(const json_t *request, enum container_use use)
{
    AUTO_STRV struct strv given = get_strv(request, "flags");
    struct strv flags = {0};

    for (size_t i = 0; i < given.count; i++) {
        const char *name = value_in(given.items[i], "name");

        /* In a container that already runs, pyxis would not mount the cluster's folders. */
        if (use == CONTAINER_FOR_RAY && name)
            strv_addf(&flags, FLAG "name=%.*s:no_exec", (int)strcspn(name, ":"), name);
        else if (use == CONTAINER_FOR_COMMAND || !value_in(given.items[i], "save"))
            strv_add(&flags, given.items[i]);
    }
    return flags;
}

/* Of a repeated flag, Slurm hands only the last to the nodes. */
char *pyxis_mounts_flag(const json_t *request, const struct strv *folders,
                        const struct strv *read_only)
{
    const char *users = pyxis_value(request, "mounts");
    AUTO_STRV struct strv mounts = {0};

    if (users)
        strv_add(&mounts, users);
    for (size_t i = 0; i < folders->count; i++)
        strv_addf(&mounts, "%s:%s", folders->items[i], folders->items[i]);
    for (size_t i = 0; i < read_only->count; i++) {
        if (pyxis_can_mount(read_only->items[i]))
            strv_addf(&mounts, "%s:%s:ro", read_only->items[i], read_only->items[i]);
    }
    AUTO_FREE char *list = strv_join(&mounts, ",");
    return format(FLAG "mounts=%s", list);
}

/* It has no quoting, and the path goes on into a shell line and an fstab. */
bool pyxis_can_mount(const char *path)
{
    return !strpbrk(path, ",: \t\n\"$`\\");
}
