// Host code of the kinds that CUDA projects' tests have. It prints the seconds that the work named by its argument takes.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>
#include <string>
#include <vector>

static double fill_and_verify() {
    const int len = 1 << 24;
    float *array = (float *)malloc(len * sizeof(float));
    int wrong = 0;
    for (int i = 0; i < len; i++) array[i] = i % 1000;
    for (int i = 0; i < len; i++) wrong += fabsf(array[i] - i % 1000) > 1e-3f;
    free(array);
    return wrong;
}

static double reference_product() {
    const int n = 320;
    float *a = new float[n * n], *b = new float[n * n], *c = new float[n * n];
    for (int i = 0; i < n * n; i++) a[i] = i % 7, b[i] = i % 5;
    for (int row = 0; row < n; row++) {
        for (int column = 0; column < n; column++) {
            float sum = 0;
            for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
            c[row * n + column] = sum;
        }
    }
    double corner = c[n * n - 1];
    delete[] a, delete[] b, delete[] c;
    return corner;
}

static double random_vector() {
    std::mt19937 engine;
    std::uniform_real_distribution<float> uniform;
    std::vector<float> values(1 << 22);
    for (float &value : values) value = uniform(engine);
    return values.back();
}

static double sort() {
    std::vector<int> keys(1 << 19);
    for (int &key : keys) key = rand();
    std::sort(keys.begin(), keys.end());
    return keys[0];
}

static double small_allocations() {
    std::map<int, std::string> names;
    for (int i = 0; i < 100000; i++) names[rand()] = "a name that is too long to be held in place";
    return names.size();
}

int main(int argc, char **argv) {
    const std::map<std::string, double (*)()> works = {
        {"fill_and_verify", fill_and_verify}, {"reference_product", reference_product},
        {"random_vector", random_vector},     {"sort", sort},
        {"small_allocations", small_allocations},
    };
    if (argc == 1) {
        for (auto &work : works) puts(work.first.c_str());
        return 0;
    }
    auto start = std::chrono::steady_clock::now();
    double result = works.at(argv[1])();
    printf("%g %g\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), result);
}
