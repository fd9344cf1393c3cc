#include <iostream>

__global__ void toFahrenheit(float *degrees, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) degrees[i] = degrees[i] * 9 / 5 + 32;
}

int main() {
    int n = 200;
    float *degrees;
    cudaMallocManaged(&degrees, n * sizeof(float));
    for (int i = 0; i < n; i++) degrees[i] = 5 * i;
    toFahrenheit<<<(n + 63) / 64, 64>>>(degrees, n);
    cudaDeviceSynchronize();
    std::cout << "water boils at " << degrees[20] << std::endl;
    cudaFree(degrees);
    return 0;
}
