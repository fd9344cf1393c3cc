#include <cstdio>
#include <thread>
#include <vector>

const int N = 1024;
struct Taps { float w[3]; };

__constant__ Taps taps; // BUG missing_sync

__global__ void filterRow(const float *in, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = taps.w[0] * in[max(i - 1, 0)] + taps.w[1] * in[i] + taps.w[2] * in[min(i + 1, N - 1)]; // BUG missing_sync
}

void worker(Taps mine, float *sample) {
    std::vector<float> row(N);
    for (int i = 0; i < N; i++) row[i] = i % 16;
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    float *in, *out;
    cudaMalloc(&in, N * sizeof(float));
    cudaMalloc(&out, N * sizeof(float));
    cudaMemcpyAsync(in, row.data(), N * sizeof(float), cudaMemcpyHostToDevice, stream);
    cudaMemcpyToSymbolAsync(taps, &mine, sizeof(mine), 0, cudaMemcpyHostToDevice, stream); // BUG missing_sync
    filterRow<<<N / 256, 256, 0, stream>>>(in, out); // BUG missing_sync
    cudaMemcpyAsync(row.data(), out, N * sizeof(float), cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    *sample = row[5];
    cudaFree(in);
    cudaFree(out);
    cudaStreamDestroy(stream);
}

int main() {
    float smooth = 0, edge = 0;
    std::thread first(worker, Taps{{1, 2, 1}}, &smooth);
    std::thread second(worker, Taps{{-1, 0, 1}}, &edge);
    first.join();
    second.join();
    printf("%.0f %.0f\n", smooth, edge);
    return 0;
}
