// Loops whose cost under the checker must be linear in their count: gpumem run growth.cu -- PATTERN COUNT
// With no arguments it lists the patterns. Otherwise it prints the loop's CPU seconds, and the process's peak in bytes.
#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <thread>
#include <vector>

struct Node {
    int value;
    Node *next;
};

__global__ void increment(int *a) { a[threadIdx.x]++; }
__global__ void copy(int *to, const int *from) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void sum(Node *node, int *total) {
    for (*total = 0; node; node = node->next) *total += node->value;
}

constexpr long CHUNK = 32, CHUNK_BYTES = CHUNK * sizeof(int);

int *on_device(long chunks) {
    int *array;
    cudaMalloc(&array, chunks * CHUNK_BYTES);
    cudaMemset(array, 0, chunks * CHUNK_BYTES);
    return array;
}

int *pinned(long chunks) {
    int *array;
    cudaMallocHost(&array, chunks * CHUNK_BYTES);
    memset(array, 0, chunks * CHUNK_BYTES);
    return array;
}

void launches(long count) {
    int *d = on_device(1);
    for (long i = 0; i < count; i++) increment<<<1, CHUNK>>>(d);
    cudaFree(d);
}

void copies(long count) {
    int *d = on_device(count);
    std::vector<int> h(count * CHUNK);
    for (long i = 0; i < count; i++) {
        cudaMemcpy(d + i * CHUNK, &h[i * CHUNK], CHUNK_BYTES, cudaMemcpyHostToDevice);
        cudaMemcpy(&h[i * CHUNK], d + i * CHUNK, CHUNK_BYTES, cudaMemcpyDeviceToHost);
    }
    cudaFree(d);
}

void async_chunks(long count) {
    int *d = on_device(count), *h = pinned(count);
    cudaStream_t streams[4];
    for (auto &stream : streams) cudaStreamCreate(&stream);
    for (long i = 0; i < count; i++) {
        cudaMemcpyAsync(d + i * CHUNK, h + i * CHUNK, CHUNK_BYTES, cudaMemcpyHostToDevice, streams[i % 4]);
        increment<<<1, CHUNK, 0, streams[i % 4]>>>(d + i * CHUNK);
        cudaMemcpyAsync(h + i * CHUNK, d + i * CHUNK, CHUNK_BYTES, cudaMemcpyDeviceToHost, streams[i % 4]);
    }
    cudaDeviceSynchronize();
    cudaFree(d);
    cudaFreeHost(h);
}

void streams(long count) {
    int *d = on_device(1);
    for (long i = 0; i < count; i++) {
        cudaStream_t stream;
        cudaStreamCreate(&stream);
        increment<<<1, CHUNK, 0, stream>>>(d);
        cudaStreamSynchronize(stream);
        cudaStreamDestroy(stream);
    }
    cudaFree(d);
}

void streams_at_once(long count) {
    int *from = on_device(1), *to = on_device(count);
    std::vector<cudaStream_t> all(count);
    for (long i = 0; i < count; i++) {
        cudaStreamCreate(&all[i]);
        copy<<<1, CHUNK, 0, all[i]>>>(to + i * CHUNK, from);
    }
    for (auto stream : all) cudaStreamSynchronize(stream);
    cudaFree(from);
    cudaFree(to);
}

void fetches_at_once(long count) {
    int *d = on_device(1), *h = pinned(count);
    std::vector<cudaStream_t> all(count);
    for (long i = 0; i < count; i++) {
        cudaStreamCreate(&all[i]);
        cudaMemcpyAsync(h + i * CHUNK, d, CHUNK_BYTES, cudaMemcpyDeviceToHost, all[i]);
    }
    for (auto stream : all) cudaStreamSynchronize(stream);
    cudaFree(d);
    cudaFreeHost(h);
}

void events(long count) {
    int *d = on_device(1);
    cudaStream_t pair[2];
    for (auto &stream : pair) cudaStreamCreate(&stream);
    for (long i = 0; i < count; i++) {
        cudaEvent_t event;
        cudaEventCreate(&event);
        increment<<<1, CHUNK, 0, pair[i % 2]>>>(d);
        cudaEventRecord(event, pair[i % 2]);
        cudaStreamWaitEvent(pair[1 - i % 2], event, 0);
        cudaEventDestroy(event);
    }
    cudaDeviceSynchronize();
    cudaFree(d);
}

void host_threads(long count) {
    int *d = on_device(1);
    for (long i = 0; i < count; i++) {
        std::thread([d] {
            increment<<<1, CHUNK, 0, cudaStreamPerThread>>>(d);
            cudaStreamSynchronize(cudaStreamPerThread);
        }).join();
    }
    cudaFree(d);
}

void host_functions(long count) {
    static long calls;
    for (long i = 0; i < count; i++) cudaLaunchHostFunc(0, [](void *) { calls++; }, nullptr);
    cudaDeviceSynchronize();
}

void device_frees(long count) {
    for (long i = 0; i < count; i++) {
        int *d = on_device(1);
        increment<<<1, CHUNK>>>(d);
        cudaFree(d);
    }
}

void pinned_frees(long count) {
    for (long i = 0; i < count; i++) {
        int *h = pinned(1);
        increment<<<1, CHUNK>>>(h);
        cudaDeviceSynchronize();
        cudaFreeHost(h);
    }
}

void host_frees(long count) {
    int *d = on_device(1);
    for (long i = 0; i < count; i++) {
        std::vector<int> h(CHUNK);
        cudaMemcpy(d, h.data(), CHUNK_BYTES, cudaMemcpyHostToDevice);
    }
    cudaFree(d);
}

void managed_nodes(long count) {
    Node *list = nullptr;
    for (long i = 0; i < count; i++) {
        Node *node;
        cudaMallocManaged(&node, sizeof(Node));
        *node = {1, list};
        list = node;
    }
    int *total = pinned(1);
    sum<<<1, 1>>>(list, total);
    cudaDeviceSynchronize();
    if (*total != count) exit(1);
    cudaFreeHost(total);
    while (Node *node = list) {
        list = node->next;
        cudaFree(node);
    }
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(long);
    } patterns[] = {
        {"launches", launches},         {"copies", copies},
        {"async_chunks", async_chunks}, {"streams", streams},
        {"events", events},             {"streams_at_once", streams_at_once},
        {"host_threads", host_threads}, {"host_functions", host_functions},
        {"device_frees", device_frees}, {"pinned_frees", pinned_frees},
        {"host_frees", host_frees},     {"managed_nodes", managed_nodes},
        {"fetches_at_once", fetches_at_once},
    };
    cudaFree(0);
    for (auto pattern : patterns) {
        if (argc < 3) {
            puts(pattern.name);
        } else if (strcmp(pattern.name, argv[1]) == 0) {
            clock_t start = clock();
            pattern.run(atol(argv[2]));
            rusage usage;
            getrusage(RUSAGE_SELF, &usage);
            printf("%g %ld\n", double(clock() - start) / CLOCKS_PER_SEC, usage.ru_maxrss * 1024);
        }
    }
}
