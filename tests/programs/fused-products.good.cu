// ptxas fuses a product into a difference, which then has the other product's rounding error.
#include <cstdio>

template <typename T> __global__ void cross(T *v) {
    v[8] = v[0] * v[1] - v[2] * v[3];
    v[9] = v[4] - v[5] * v[6];
    T kept = v[7] * v[1];
    v[10] = kept - v[4];
    v[11] = kept;
}

template <typename T> void show() {
    T *v;
    cudaMallocManaged(&v, 12 * sizeof(T));
    v[0] = v[2] = v[5] = v[7] = T(0.1);
    v[1] = v[3] = v[6] = T(0.3);
    v[4] = v[0] * v[1];
    cross<<<1, 1>>>(v);
    cudaDeviceSynchronize();
    printf("%g %g %g\n", v[8], v[9], v[10]);
    cudaFree(v);
}

int main() {
    show<float>();
    show<double>();
}
