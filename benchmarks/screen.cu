// What checking costs each of many kernels: a.out WORDS ROUNDS [KERNEL...]
// It prints each one's name, the milliseconds of its worst launch and wait, and those of its best.
#define KERNELS_ONLY
#include "workloads.cu"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// These take their arrays as squares. The products' are a quarter as wide, with a thread for each element.
KERNEL(add) { out[own()] = in[own()] + in[n - 1 - own()]; }

KERNEL(stencil) {
    int side = __fsqrt_rn(n), x = own() % side, y = own() / side;
    if (x && y && x < side - 1 && y < side - 1) {
        out[own()] = (in[own() - 1] + in[own() + 1] + in[own() - side] + in[own() + side]) / 4;
    }
}

KERNEL(naive_product) {
    int side = __fsqrt_rn(n) / 4, x = own() % side, y = own() / side;
    const float *a = (const float *)in, *b = a + side * side;
    float sum = 0;
    for (int k = 0; k < side; k++) sum += a[y * side + k] * b[k * side + x];
    ((float *)out)[own()] = sum;
}

KERNEL(tiled_product) {
    __shared__ float left[16][16], right[16][16];
    int side = __fsqrt_rn(n) / 4, column = threadIdx.x % 16, row = threadIdx.x / 16;
    int x = blockIdx.x % (side / 16) * 16 + column, y = blockIdx.x / (side / 16) * 16 + row;
    const float *a = (const float *)in, *b = a + side * side;
    float sum = 0;
    for (int start = 0; start < side; start += 16) {
        left[row][column] = a[y * side + start + column];
        right[row][column] = b[(start + row) * side + x];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[row][k] * right[k][column];
        __syncthreads();
    }
    ((float *)out)[y * side + x] = sum;
}

KERNEL(reduction) {
    __shared__ unsigned sums[256];
    sums[threadIdx.x] = in[own()];
    for (int half = 128; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0) atomicAdd(out, sums[0]);
}

KERNEL(count) { out[own()] = own(); }

int main(int count_of_arguments, char **arguments) {
#define NAMED(name, shrink) {#name, name, shrink}
    struct {
        const char *name;
        void (*kernel)(const unsigned *, unsigned *, int);
        int words_per_thread;
    } all[] = {
        NAMED(add, 1),           NAMED(stencil, 1),         NAMED(naive_product, 16), NAMED(tiled_product, 16),
        NAMED(reduction, 1),     NAMED(gather, 1),          NAMED(scatter, 1),        NAMED(update_bytes, 1),
        NAMED(transpose, 1),     NAMED(bitonic_sort, 1),    NAMED(insertion_sort, 1), NAMED(collatz, 1),
        NAMED(binary_search, 1), NAMED(float_histogram, 1), NAMED(compact, 1),        NAMED(doubles, 1),
        NAMED(softmax, 1),
    };
    int n = atoi(arguments[1]), rounds = atoi(arguments[2]);
    char **chosen = arguments + 3, **end = arguments + count_of_arguments;
    unsigned *in, *out;
    cudaMalloc(&in, n * sizeof *in);
    cudaMalloc(&out, n * sizeof *out);
    count<<<n / 256, 256>>>(in, in, n);
    for (auto [name, kernel, words_per_thread] : all) {
        auto is_it = [name = name](char *other) { return !strcmp(other, name); };
        if (chosen != end && std::none_of(chosen, end, is_it)) continue;
        double worst = 0, best = 1e9;
        for (int round = 0; round < rounds; round++) {
            cudaMemset(out, 0, n * sizeof *out);
            cudaDeviceSynchronize();
            auto start = std::chrono::steady_clock::now();
            kernel<<<n / words_per_thread / 256, 256>>>(in, out, n);
            if (cudaDeviceSynchronize()) return 1;
            double time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
            worst = std::max(worst, time), best = std::min(best, time);
        }
        printf("%s %g %g\n", name, worst, best);
        fflush(stdout);
    }
    cudaFree(in);
    cudaFree(out);
}
