// Two host threads, each on a stream of its own. The second is late, and by luck has waited for the first.
#include <chrono>
#include <cstdio>
#include <mutex>
#include <thread>

__constant__ int factor;
std::mutex turn;

__global__ void scale(int *value) { *value = 10 * factor; }

void work(int own, int *result) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100 * own));
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    int *value;
    cudaMalloc(&value, sizeof(int));
    cudaDeviceSynchronize();
    std::lock_guard<std::mutex> held(turn);
    cudaMemcpyToSymbolAsync(factor, &own, sizeof own, 0, cudaMemcpyHostToDevice, stream);
    scale<<<1, 1, 0, stream>>>(value);
    cudaMemcpyAsync(result, value, sizeof(int), cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    cudaFree(value);
}

int main() {
    int results[2];
    std::thread first(work, 1, results), second(work, 2, results + 1);
    first.join();
    second.join();
    printf("%d %d\n", results[0], results[1]);
}
