// What the checker costs on large arrays: gpumem run arrays.cu -- WORK KIND MEBIBYTES
// It prints seconds, the process's peak in bytes, and the bytes in its own arrays.
#include <sys/resource.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

extern "C" __global__ void add(const float *a, const float *b, float *c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

__global__ void touch(float *a) { a[threadIdx.x] = 1; }

using Clock = std::chrono::steady_clock;
size_t own_bytes;

double since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

float *allocate(const std::string &kind, size_t bytes) {
    float *array;
    own_bytes += bytes;
    if (kind == "malloc") return (float *)malloc(bytes);
    if (kind == "managed") cudaMallocManaged(&array, bytes);
    else if (kind == "pinned") cudaMallocHost(&array, bytes);
    else cudaMalloc(&array, bytes);
    if (kind == "device") cudaMemset(array, 0, bytes);
    return array;
}

// One launch of 32 threads and the wait for it. Of the kind "unwritten", only those 32 elements are ever written.
double small_launch(const std::string &kind, int n) {
    static float *array = allocate(kind, n * sizeof(float));
    touch<<<1, 32>>>(array);
    cudaDeviceSynchronize();
    auto start = Clock::now();
    int launches = 0;
    for (; launches < 3 || since(start) < 0.2; launches++) {
        touch<<<1, 32>>>(array);
        cudaDeviceSynchronize();
    }
    return since(start) / launches;
}

// The launch alone. Device arrays are filled from, and fetched to, one array on the host.
double add_arrays(const std::string &kind, int n) {
    static float *arrays[3], *host;
    size_t bytes = n * sizeof(float);
    for (auto &array : arrays) array = allocate(kind, bytes);
    host = kind == "device" ? allocate("malloc", bytes) : arrays[2];
    for (int i = 0; i < n; i++) host[i] = i % 1000;
    for (int which : {0, 1}) cudaMemcpy(arrays[which], host, bytes, cudaMemcpyDefault);
    auto start = Clock::now();
    add<<<(n + 255) / 256, 256>>>(arrays[0], arrays[1], arrays[2], n);
    cudaDeviceSynchronize();
    double seconds = since(start);
    if (host != arrays[2]) cudaMemcpy(host, arrays[2], bytes, cudaMemcpyDeviceToHost);
    if (host[n - 1] != 2 * ((n - 1) % 1000)) exit(1);
    return seconds;
}

template <class Array> void fill_and_verify(Array &array, int n) {
    for (int i = 0; i < n; i++) array[i] = i % 1000;
    for (int i = 0; i < n; i++) {
        if (array[i] != i % 1000) exit(1);
    }
}

// Host code alone.
double host_loops(const std::string &kind, int n) {
    auto start = Clock::now();
    if (kind == "vector") {
        std::vector<float> array(n);
        own_bytes += n * sizeof(float);
        fill_and_verify(array, n);
    } else {
        static float *array = allocate(kind, n * sizeof(float));
        fill_and_verify(array, n);
    }
    return since(start);
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    cudaFree(0);
    std::string work = argv[1];
    auto run = work == "launch" ? small_launch : work == "add" ? add_arrays : host_loops;
    double seconds = run(argv[2], atol(argv[3]) * (1 << 20) / sizeof(float));
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%g %ld %zu\n", seconds, usage.ru_maxrss * 1024, own_bytes);
}
