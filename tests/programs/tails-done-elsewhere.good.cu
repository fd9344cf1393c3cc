// Each grid stops short on purpose. A kernel's first launches are the ones that are probed, so each case has its own.
#include <cstdio>
#include <cstring>
#include <vector>

const int n = 1000, bulk = 768;

template <int Case> __global__ void twice(float *values, int first, int count) {
    int i = first + blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) values[i] *= 2;
}

struct Arrays {
    std::vector<float> host = std::vector<float>(n, 1);
    float *device;
    Arrays() {
        cudaMalloc(&device, n * sizeof(float));
        cudaMemcpy(device, host.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    }
    void fetch() {
        cudaMemcpy(host.data(), device, n * sizeof(float), cudaMemcpyDeviceToHost);
        cudaFree(device);
    }
    void print() {
        float sum = 0;
        for (float value : host) sum += value;
        printf("%g\n", sum);
    }
};

int main() {
    Arrays byHost;
    twice<0><<<3, 256>>>(byHost.device, 0, n);
    byHost.fetch();
    for (int i = bulk; i < n; i++) byHost.host[i] *= 2;
    byHost.print();

    Arrays unchanged;
    twice<1><<<3, 256>>>(unchanged.device, 0, n);
    unchanged.fetch();
    for (int i = bulk; i < n; i++) unchanged.host[i] = 1;
    unchanged.print();

    Arrays tailFirst;
    twice<2><<<1, 256>>>(tailFirst.device, bulk, n);
    twice<3><<<3, 256>>>(tailFirst.device, 0, n);
    tailFirst.fetch();
    tailFirst.print();

    Arrays shrinking;
    for (int blocks = 3; blocks > 0; blocks--) twice<4><<<blocks, 256>>>(shrinking.device, 0, n);
    shrinking.fetch();
    shrinking.print();

    Arrays window;
    twice<5><<<1, 100>>>(window.device, 300, n);
    window.fetch();
    window.print();

    Arrays unread;
    twice<6><<<3, 256>>>(unread.device, 0, n);
    unread.fetch();
    printf("%g\n", unread.host[bulk - 1]);

    float *scratch;
    cudaMallocManaged(&scratch, n * sizeof(float));
    memcpy(scratch, unread.host.data(), bulk * sizeof(float));
    for (int i = bulk; i < n; i++) scratch[i] = 0;
    twice<7><<<1, 32>>>(scratch, 0, n);
    cudaDeviceSynchronize();
    cudaFree(scratch);
}
