// Square roots in C++. A task may throw: it then fails once, and the error says what was thrown.
// What it writes to std::cout arrives, even when that is not synchronized with stdio.
//
//   cmake -B build && cmake --build build && build/roots
#include <cluster.h>

#include <cmath>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

namespace
{

int root(cluster_task_t *task, const void *arg, size_t)
{
    double x = *static_cast<const double *>(arg);

    std::cout << "taking the root of " << x << '\n';
    if (x < 0)
        throw std::domain_error("a negative number has no root");
    x = std::sqrt(x);
    return cluster_set_result(task, &x, sizeof x);
}

void check(int error)
{
    if (error)
        throw std::runtime_error(cluster_last_error());
}

void run()
{
    const std::vector<double> numbers{4, 9, -1, 16};
    std::vector<double> roots(numbers.size());
    std::vector<int> statuses(numbers.size());
    const std::unique_ptr<cluster_opts_t, void (*)(cluster_opts_t *)> opts(cluster_opts_new(),
                                                                           cluster_opts_free);
    cluster_t *cluster = nullptr;

    check(cluster_register("root", root, nullptr));
    check(cluster_init(nullptr, &cluster));
    check(cluster_opts_statuses(opts.get(), statuses.data()));
    if (cluster_map(cluster, "root", numbers.data(), numbers.size(), sizeof(double), roots.data(),
                    sizeof(double), opts.get()))
        std::cerr << cluster_last_error() << '\n';
    check(cluster_finalize(cluster));
    for (size_t i = 0; i < numbers.size(); i++) {
        if (statuses[i] == 0)
            std::cout << "the root of " << numbers[i] << " is " << roots[i] << '\n';
    }
}

} // namespace

int main()
{
    std::ios::sync_with_stdio(false);
    try {
        run();
    } catch (const std::exception &error) {
        std::cerr << "roots: " << error.what() << '\n';
        return 1;
    }
    return 0;
}
