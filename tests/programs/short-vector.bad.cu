#include <iostream>
#include <vector>

__global__ void number(int *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = i;
}

int main() {
    const int n = 100, threads = 32;
    const int blocks = (n + threads - 1) / threads, padded = blocks * threads;
    int *dev;
    cudaMalloc(&dev, padded * sizeof(int));
    number<<<blocks, threads>>>(dev);
    std::vector<int> result(n); // BUG out_of_bounds
    cudaMemcpy(result.data(), dev, padded * sizeof(int), cudaMemcpyDeviceToHost); // BUG out_of_bounds
    std::cout << result.front() << " " << result.back() << std::endl;
    cudaFree(dev);
}
