/* The lines of hand-written start-up scripts are found, and those that only mention them are not.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "server/script_lint.h"

static void test_scripts(void **state)
{
    static const struct {
        const char *script, *first, *second; /* how the warnings start */
    } cases[] = {
        {"ray start --head", "line 1 of the script runs `ray start`", NULL},
        {"\n\nsrun -N1 -w \"$head\" \\\n  ray start --block &\n", "line 4 ", NULL},
        {"srun bash -c \"source env; ray start --head\"", "line 1 ", NULL},
        {"\"$VENV/bin/ray\" stop\r\n", "line 1 of the script runs `ray stop`", NULL},
        {"trap 'ray stop --force' EXIT\nray start", "line 2 ", "line 1 "},
        {"ray stop\nray stop\n", "line 1 ", NULL},
        {"echo starting; ray start --head", "line 1 ", NULL},
        {"echo \"$node\" && ray start", "line 1 ", NULL},
        {"srun ray symmetric-run -- python a.py", "line 1 of the script runs `ray sym", NULL},
        {"# ray start --head\ntrue # ray stop", NULL, NULL},
        {"echo 'no ray start; ray stop is gone too'", NULL, NULL},
        {"sray start; sray stop; ray status; ray job stop 1; xray start", NULL, NULL},
        {"pip install ray; start", NULL, NULL},
        {"export A=1 PYTHONPATH=$PWD", "line 1 of the script replaces PYTHONPATH", NULL},
        {"true\nPYTHONPATH=\"/a\" python a.py", "line 2 ", NULL},
        {"unset PYTHONHOME PYTHONPATH\r\n", "line 1 ", NULL},
        {"export PYTHONPATH=/a:$PYTHONPATH; PYTHONPATH=\"${PYTHONPATH:+$PYTHONPATH:}/b\"", NULL,
         NULL},
        {"PYTHONPATH+=:/a; MY_PYTHONPATH=/b; echo PYTHONPATH=; export PYTHONPATH", NULL, NULL},
        {"export PYTHONPATH=${PYTHONPATH:-$PWD}", "line 1 of the script gives PYTHONPATH a", NULL},
        {": \"${PYTHONPATH=/a}\"", "line 1 of the script gives", NULL},
        {"export PYTHONPATH=/a:${PYTHONPATH:-}:${PYTHONPATH-}", NULL, NULL},
        {"", NULL, NULL},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRV struct strv warnings = script_lint_find(cases[i].script, true);
        const char *expected[] = {cases[i].first, cases[i].second};

        if (warnings.count != (size_t)(expected[0] != NULL) + (expected[1] != NULL))
            fail_msg("%zu warnings for: %s", warnings.count, cases[i].script);
        for (size_t j = 0; j < warnings.count && j < LENGTH(expected); j++)
            assert_true(starts_with(warnings.items[j], expected[j]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_scripts)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
