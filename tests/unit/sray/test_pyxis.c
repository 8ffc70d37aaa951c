/* What a job asked of pyxis becomes the flags of the step that holds its container. */
#include "tables.h"

#include "slurm/pyxis.h"

#define INHERITED "SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_"

static void test_flags_are_taken_from_the_options_alone(void **state)
{
    static const struct {
        const char *line;
        size_t options;
        const char *taken, *left;
    } cases[] = {
        {"srun --container-image=a -N2 ls", 3, "--container-image=a", "srun -N2 ls"},
        {"srun --container-im a --container-writable ls", 4,
         "--container-im=a --container-writable", "srun ls"},
        {"srun --no-container-mount-home -- ls --container-name=x", 3, "--no-container-mount-home",
         "srun -- ls --container-name=x"},
        {"srun --container=/b --container-id=c ls", 3, "",
         "srun --container=/b --container-id=c ls"},
        {"srun --container-name=x", 9, "--container-name=x", "srun"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRV struct strv words = strv_split(cases[i].line, " ");
        AUTO_STRV struct strv flags = pyxis_take_flags(&words, cases[i].options);

        assert_words(&flags, cases[i].taken);
        assert_words(&words, cases[i].left);
    }
}

static json_t *request_from(const char *flags_text, const char *env_text)
{
    AUTO_STRV struct strv flags = strv_split(flags_text, " "), env = strv_split(env_text, " ");

    return pyxis_request(&flags, &env, "/here");
}

static void test_variables_become_flags_unless_a_flag_is_given(void **state)
{
    json_auto_t *none = request_from("--container-mounts=/a:/a", "PYXIS_CONTAINER_WORKDIR=/w");
    json_auto_t *request =
        request_from("--container-mounts=/a:/a",
                     INHERITED "container_image=i " INHERITED "no_container_remap_root=(null) "
                               "PYXIS_CONTAINER_MOUNTS=/b:/b PYXIS_CONTAINER_NAME=n "
                               "PYXIS_CONTAINER_WRITABLE=1 ENROOT_X=y HOME=/h");

    (void)state;
    assert_null(none);
    assert_json(
        request,
        "{'flags': ['--container-image=i', '--no-container-remap-root',"
        " '--container-mounts=/a:/a', '--container-name=n'],"
        " 'variables': ['PYXIS_CONTAINER_WRITABLE=1', 'ENROOT_X=y'], 'directory': '/here'}");
}

static void test_only_the_commands_container_is_saved_or_attached_to(void **state)
{
    json_auto_t *request =
        request_from("--container-na=n:exec --container-save=s --container-mounts=/a:/b", "");
    AUTO_STRV struct strv commands = pyxis_flags(request, CONTAINER_FOR_COMMAND);
    AUTO_STRV struct strv rays = pyxis_flags(request, CONTAINER_FOR_RAY);
    AUTO_STRV struct strv folders = strv_split("/f", " "), files = strv_split("/hook /a:b", " ");
    AUTO_FREE char *mounts = pyxis_mounts_flag(request, &folders, &files);

    (void)state;
    assert_words(&commands, "--container-na=n:exec --container-save=s --container-mounts=/a:/b");
    assert_words(&rays, "--container-name=n:no_exec --container-mounts=/a:/b");
    assert_string_equal(mounts, "--container-mounts=/a:/b,/f:/f,/hook:/hook:ro");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_flags_are_taken_from_the_options_alone),
        cmocka_unit_test(test_variables_become_flags_unless_a_flag_is_given),
        cmocka_unit_test(test_only_the_commands_container_is_saved_or_attached_to),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
