/* Slurm's node lists expand to the names that Slurm means, and names compress back. */
#include "tables.h"

#include "util/hostlist.h"

static void test_expanding(void **state)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"login,n[1-2]", "login n1 n2"},
        {"n[08-10,7]", "n08 n09 n10 n7"},
        {"n[9-11]", "n9 n10 n11"},
        {"r[1-2]n[1,3]", "r1n1 r1n3 r2n1 r2n3"},
        {"gpu-a[1-2]-ib.site,x", "gpu-a1-ib.site gpu-a2-ib.site x"},
        {"nid[001000-001001]", "nid001000 nid001001"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRV struct strv names = {0};

        assert_true(hostlist_expand(cases[i][0], &names));
        assert_words(&names, cases[i][1]);
    }
}

static void test_malformed_and_endless_lists(void **state)
{
    static const char *const lists[] = {
        "n[",
        "n]",
        "n[]",
        "n[1-",
        "n[2-1]",
        "n[a-b]",
        "n[[1]]",
        "n[1-2]]",
        "n[1--2]",
        "n[0-100000]",
        "n[1-999999999999]",
        "[1][1][1][1][1][1][1][1][1]",
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(lists); i++) {
        AUTO_STRV struct strv names = {0};

        assert_false(hostlist_expand(lists[i], &names));
        assert_in_range(names.count, 0, HOSTLIST_MAX);
    }
}

static void test_compressing(void **state)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"n1", "n1"},
        {"n1 n2 n3 n5 login", "n[1-3],n5,login"},
        {"n9 n10", "n[9-10]"},
        {"n09 n10 n011", "n[09-10],n011"},
        {"n2 n1 m2", "n2,n1,m2"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_STRV struct strv names = strv_split(cases[i][0], " ");
        AUTO_FREE char *list = hostlist_compress(&names);

        assert_string_equal(list, cases[i][1]);
    }
}

static void test_any_names_compress_and_expand_back(void **state)
{
    static const char *const stems[] = {"n", "gpu-a", "r1n", "", "x3000c0s"};
    static const int starts[] = {0, 7, 97, 998, 999999997};

    (void)state;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        AUTO_STRV struct strv names = {0}, again = {0};

        for (int64_t runs = draw(1, 4); runs > 0; runs--) {
            const char *stem = DRAW_FROM(stems), *suffix = draw(0, 4) ? "" : "-ib";
            int width = (int)draw(0, 11), number = DRAW_FROM(starts);

            for (int64_t count = draw(1, 5); count > 0; count--)
                strv_addf(&names, "%s%0*d%s", stem, width, number++, suffix);
        }
        AUTO_FREE char *list = hostlist_compress(&names), *expected = strv_join(&names, " ");
        assert_true(hostlist_expand(list, &again));
        assert_words(&again, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_expanding),
        cmocka_unit_test(test_malformed_and_endless_lists),
        cmocka_unit_test(test_compressing),
        cmocka_unit_test(test_any_names_compress_and_expand_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
