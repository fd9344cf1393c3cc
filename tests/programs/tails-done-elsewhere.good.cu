// Each grid stops short on purpose. A kernel's first launches are the ones that are probed, so each case has its own.
#include <cstdio>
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

void host_goes_first() {
    float *values;
    cudaMallocManaged(&values, n * sizeof(float));
    for (int i = 0; i < n; i++) values[i] = 1;
    for (std::size_t i = bulk; i < n; i++) values[i] *= 2;
    twice<8><<<3, 256>>>(values, 0, n);
    cudaDeviceSynchronize();
    printf("%g\n", values[n - 1]);
    cudaFree(values);
}

void host_goes_last() {
    Arrays arrays;
    twice<0><<<3, 256>>>(arrays.device, 0, n);
    arrays.fetch();
    for (int i = bulk; i < n; i++) arrays.host[i] *= 2;
    arrays.print();
}

void host_stores_the_same() {
    Arrays arrays;
    twice<1><<<3, 256>>>(arrays.device, 0, n);
    arrays.fetch();
    for (int i = bulk; i < n; i++) arrays.host[i] = 1;
    arrays.print();
}

void tail_goes_first() {
    Arrays other, arrays;
    twice<2><<<1, 256>>>(other.device, bulk, n);
    other.fetch();
    twice<2><<<1, 256>>>(arrays.device, bulk, n);
    twice<3><<<3, 256>>>(arrays.device, 0, n);
    arrays.fetch();
    arrays.print();
}

void grid_shrinks() {
    Arrays arrays;
    for (int blocks = 3; blocks > 0; blocks--) twice<4><<<blocks, 256>>>(arrays.device, 0, n);
    arrays.fetch();
    arrays.print();
}

void just_a_window() {
    Arrays arrays;
    twice<5><<<1, 100>>>(arrays.device, 300, n);
    arrays.fetch();
    arrays.print();
}

void tail_is_not_read() {
    Arrays arrays;
    twice<6><<<3, 256>>>(arrays.device, 0, n);
    arrays.fetch();
    printf("%g\n", arrays.host[bulk - 1]);
}

void warm_up() {
    float *scratch;
    cudaMallocManaged(&scratch, n * sizeof(float));
    for (int i = 0; i < n; i++) scratch[i] = 0;
    twice<7><<<1, 32>>>(scratch, 0, n);
    cudaDeviceSynchronize();
    cudaFree(scratch);
}

int main() {
    host_goes_first();
    host_goes_last();
    host_stores_the_same();
    tail_goes_first();
    grid_shrinks();
    just_a_window();
    tail_is_not_read();
    warm_up();
}
