// Instructions that the emulator lacks, for sm_90 and up: a.out arithmetic|access|index
#include <cstdio>
#include <cstring>

__global__ void fill(int *sums, int last) {
    sums[threadIdx.x == 31 ? last : threadIdx.x] = 0;  // index
    __syncwarp();
    unsigned doubled;
    asm("vshl.u32.u32.u32.wrap %0, %1, 1;" : "=r"(doubled) : "r"(threadIdx.x));
    atomicAdd(sums, doubled);
}

__global__ void add_zeros(int *place) { asm("red.global.add.noftz.v2.f16x2 [%0], {%1, %1};" ::"l"(place), "r"(0) : "memory"); }

int main(int, char **arguments) {
    int *sums, sum;
    cudaMalloc(&sums, 32 * sizeof *sums);
    fill<<<1, 32>>>(sums, strcmp(arguments[1], "index") ? 31 : 32);
    cudaMemcpy(&sum, sums, sizeof sum, cudaMemcpyDeviceToHost);
    printf("%d\n", sum);
    if (!strcmp(arguments[1], "access")) {
        add_zeros<<<1, 1>>>(sums);
        cudaMemcpy(&sum, sums, sizeof sum, cudaMemcpyDeviceToHost);
        printf("%d\n", sum);
    }
    cudaFree(sums);
}
