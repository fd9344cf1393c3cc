#include <cstdio>
#include <mutex>
#include <thread>
#include <vector>

const int N = 128;

__global__ void multiples(int *out, const int *base, int factor) { out[threadIdx.x] = base[threadIdx.x] * factor; }

int main() {
    std::vector<int> numbers(N);
    for (int i = 0; i < N; i++) numbers[i] = i;
    int *base;
    cudaMalloc(&base, N * sizeof(int));
    cudaMemcpy(base, numbers.data(), N * sizeof(int), cudaMemcpyHostToDevice);

    std::mutex lock;
    long total = 0;
    std::vector<int> lasts(4);
    std::vector<std::thread> workers;
    for (int id = 0; id < 4; id++) {
        workers.emplace_back([&, id] {
            cudaStream_t stream;
            cudaStreamCreate(&stream);
            int *dev, *host;
            cudaMalloc(&dev, N * sizeof(int));
            cudaMallocHost(&host, N * sizeof(int));
            multiples<<<1, N, 0, stream>>>(dev, base, id + 1);
            cudaMemcpyAsync(host, dev, N * sizeof(int), cudaMemcpyDeviceToHost, stream);
            cudaStreamSynchronize(stream);
            lasts[id] = host[N - 1];
            {
                std::lock_guard<std::mutex> held(lock);
                for (int i = 0; i < N; i++) total += host[i];
            }
            cudaFreeHost(host);
            cudaFree(dev);
            cudaStreamDestroy(stream);
        });
    }
    for (std::thread &worker : workers) worker.join();
    printf("%d %d %d %d, total %ld\n", lasts[0], lasts[1], lasts[2], lasts[3], total);
    cudaFree(base);
}
