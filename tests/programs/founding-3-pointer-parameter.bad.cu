#include <cstdio>

const int N = 25;

__global__ void number(int *a) {
    for (int i = 0; i < N; i++) a[i] = i;
}

void upload(int *dev, const int *host) { // BUG pointer_repointed
    cudaMalloc(&dev, N * sizeof(int)); // BUG pointer_repointed
    cudaMemcpy(dev, host, N * sizeof(int), cudaMemcpyHostToDevice);
}

void compute(int *dev, int *host) {
    number<<<1, 1>>>(dev);
    cudaMemcpy(host, dev, N * sizeof(int), cudaMemcpyDeviceToHost);
}

int main() {
    int values[N];
    for (int i = 0; i < N; i++) values[i] = 1;
    int *onDevice;
    upload(onDevice, values); // BUG pointer_repointed
    compute(onDevice, values);
    printf("%d %d %d\n", values[0], values[2], values[N - 1]);
    cudaFree(onDevice);
}
