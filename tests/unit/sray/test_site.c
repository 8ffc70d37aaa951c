/* The plugin's line is found in plugstack.conf wherever Slurm would find it. */
#include "tables.h"

#include <stdio.h>

#include "slurm/site.h"
#include "util/files.h"

static void write_text(const char *folder, const char *name, const char *text)
{
    AUTO_FREE char *path = format("%s/%s", folder, name);
    FILE *file = fopen(path, "we");

    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

static void test_finding_the_line(void **state)
{
    static const struct {
        const char *plugstack, *fragment, *words;
    } cases[] = {
        {"optional spank_ray.so", "", "spank_ray.so"},
        {"required x11.so\n\trequired  /lib/spank_ray.so auth=none # tmpdir=/x\r\n", "",
         "/lib/spank_ray.so auth=none"},
        {"optional spank_ray.so check=on\r\n", "", "spank_ray.so check=on"},
        {"# optional spank_ray.so\noptional not_spank_ray.so spank_ray.so\n", "", ""},
        {"include none/*\ninclude *.part\n", "optional spank_ray.so a=b\n", "spank_ray.so a=b"},
        {"include ray.part\n", "include plugstack.conf\n", ""},
    };
    char folder[] = "/tmp/sray-unit.XXXXXX";

    (void)state;
    assert_non_null(mkdtemp(folder));
    AUTO_FREE char *plugstack = format("%s/plugstack.conf", folder);
    AUTO_STRV struct strv missing = site_plugin_line(plugstack);
    assert_int_equal(missing.count, 0);

    for (size_t i = 0; i < LENGTH(cases); i++) {
        write_text(folder, "plugstack.conf", cases[i].plugstack);
        write_text(folder, "ray.part", cases[i].fragment);

        AUTO_STRV struct strv words = site_plugin_line(plugstack);
        assert_words(&words, cases[i].words);
    }
    assert_int_equal(remove_tree(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_finding_the_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
