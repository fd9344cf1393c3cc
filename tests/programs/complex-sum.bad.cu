#include <cstdio>

__global__ void add(float2 *sum) {
    union { float2 value; unsigned long long word; } next;
    next.value = *sum;
    next.value = make_float2(next.value.x + 1, next.value.y + 2);
    atomicExch((unsigned long long *)sum, next.word); // BUG data_race
}

int main() {
    float2 sum = {}, *d_sum;
    cudaMalloc(&d_sum, sizeof sum);
    cudaMemcpy(d_sum, &sum, sizeof sum, cudaMemcpyHostToDevice);
    add<<<2, 32>>>(d_sum);
    cudaMemcpy(&sum, d_sum, sizeof sum, cudaMemcpyDeviceToHost);
    printf("%g\n", sum.y);
    cudaFree(d_sum);
}
