// Kernels of many kinds, which all take the same arguments: gpumem run workloads.cu -- KERNEL N
// `in` holds 0, 1, 2 and so on, `out` starts as zeros, and each has n words, a power of two. There is a thread for each.
// The program prints the seconds that the work took. A scenario or a custom kernel uses the kernels alone.
#define KERNEL(name) extern "C" __global__ void name(const unsigned *in, unsigned *out, int n)

__device__ unsigned own() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ unsigned scramble(unsigned x) {
    x = (x ^ x >> 16) * 0x45d9f3bu;
    x = (x ^ x >> 16) * 0x45d9f3bu;
    return x ^ x >> 16;
}

KERNEL(gather) { out[own()] = in[scramble(own()) & (n - 1)]; }

KERNEL(scatter) { out[in[own()] * 2654435761u & (n - 1)] = own(); }

KERNEL(update_bytes) {
    unsigned char *bytes = (unsigned char *)out;
    for (int i = own(); i < 4 * n; i += n) bytes[i] = 255 - bytes[i] / 3;
}

KERNEL(transpose) {
    __shared__ unsigned tile[16][17];
    unsigned x = threadIdx.x % 16, y = threadIdx.x / 16, across = blockIdx.x % 16, down = blockIdx.x / 16;
    tile[y][x] = in[(down * 16 + y) * 256 + across * 16 + x];
    __syncthreads();
    out[(across * 16 + y) * (n / 256) + down * 16 + x] = tile[x][y];
}

KERNEL(bitonic_sort) {
    __shared__ unsigned keys[256];
    unsigned t = threadIdx.x;
    keys[t] = scramble(in[own()]);
    for (unsigned size = 2; size <= 256; size *= 2) {
        for (unsigned step = size / 2; step > 0; step /= 2) {
            __syncthreads();
            unsigned other = t ^ step;
            if (other > t && (keys[t] > keys[other]) == ((t & size) == 0)) {
                unsigned kept = keys[t];
                keys[t] = keys[other];
                keys[other] = kept;
            }
        }
    }
    __syncthreads();
    out[own()] = keys[t];
}

KERNEL(insertion_sort) {
    unsigned keys[12];
    for (int i = 0; i < 12; i++) {
        unsigned key = scramble(in[own()] * 12 + i);
        int at = i;
        for (; at > 0 && keys[at - 1] > key; at--) keys[at] = keys[at - 1];
        keys[at] = key;
    }
    out[own()] = keys[own() % 12];
}

KERNEL(collatz) {
    unsigned steps = 0;
    for (unsigned long long x = in[own()] % 1000 + 1; x != 1; steps++) x = x % 2 ? 3 * x + 1 : x / 2;
    out[own()] = steps;
}

KERNEL(binary_search) {
    unsigned wanted = scramble(own()) % n, low = 0, high = n;
    while (high - low > 1) {
        unsigned middle = (low + high) / 2;
        if (in[middle] <= wanted) low = middle;
        else high = middle;
    }
    out[own()] = low;
}

KERNEL(float_histogram) { atomicAdd((float *)out + scramble(in[own()]) % 4096, 0.1f); }

KERNEL(compact) {
    if (scramble(in[own()]) % 4 == 0) out[1 + atomicAdd(out, 1)] = own();
}

KERNEL(doubles) {
    double x = in[own()] / (double)n;
    out[own()] = 1e6 * (exp(-x) * sin(6 * x) + sqrt(x) + log(1 + x));
}

KERNEL(softmax) {
    float x = scramble(in[own()]) % 100 * 0.1f, top = x;
    for (int step = 16; step > 0; step /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, step));
    float power = expf(x - top), sum = power;
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    ((float *)out)[own()] = power / sum;
}

__device__ unsigned done;

KERNEL(last_block_sums) {
    __shared__ bool is_last;
    out[own()] = in[own()] + 1;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) is_last = atomicInc(&done, gridDim.x - 1) == gridDim.x - 1;
    __syncthreads();
    if (!is_last) return;
    for (int i = threadIdx.x; i < n - 256; i += 256) out[own()] += out[i];
}

#if !defined(__CUDACC_RTC__) && !defined(KERNELS_ONLY)
#include <thrust/execution_policy.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

__global__ void count(unsigned *words, bool is_scrambled) { words[own()] = is_scrambled ? scramble(own()) : own(); }

int main(int, char **arguments) {
#define NAMED(name) {#name, name}
    std::map<std::string, void (*)(const unsigned *, unsigned *, int)> kernels = {
        NAMED(gather),         NAMED(scatter), NAMED(update_bytes),  NAMED(transpose),       NAMED(bitonic_sort),
        NAMED(insertion_sort), NAMED(collatz), NAMED(binary_search), NAMED(float_histogram), NAMED(compact),
        NAMED(doubles),        NAMED(softmax), NAMED(last_block_sums),
    };
    std::string name = arguments[1];
    int n = atoi(arguments[2]);
    unsigned *in, *out;
    cudaMalloc(&in, n * sizeof *in);
    cudaMalloc(&out, n * sizeof *out);
    cudaMemset(out, 0, n * sizeof *out);
    count<<<n / 256, 256>>>(in, name == "thrust_sort");
    auto start = std::chrono::steady_clock::now();
    if (name == "thrust_sort") thrust::sort(thrust::device, in, in + n);
    else if (name == "thrust_scan") thrust::inclusive_scan(thrust::device, in, in + n, out);
    else kernels.at(name)<<<n / 256, 256>>>(in, out, n);
    cudaDeviceSynchronize();
    printf("%g\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    cudaFree(in);
    cudaFree(out);
}
#endif
