#include <cooperative_groups.h>
#include <cstdio>

namespace cg = cooperative_groups;

// Each round reads what other blocks wrote in the last one.
__global__ void rotate(int *from, int *to, int rounds) {
    cg::grid_group grid = cg::this_grid();
    int i = grid.thread_rank(), n = grid.size();
    from[i] = i;
    for (int round = 0; round < rounds; round++) {
        grid.sync();
        to[i] = from[(i + 70) % n] + 1;
        int *last = from;
        from = to;
        to = last;
    }
}

int main() {
    int supported = 0;
    cudaDeviceGetAttribute(&supported, cudaDevAttrCooperativeLaunch, 0);
    if (!supported) return 1;
    int result[256], rounds = 4;
    int *a, *b;
    cudaMalloc(&a, sizeof(result));
    cudaMalloc(&b, sizeof(result));
    void *args[] = {&a, &b, &rounds};
    cudaError_t status = cudaLaunchCooperativeKernel((void *)rotate, dim3(4), dim3(64), args);
    cudaMemcpy(result, a, sizeof(result), cudaMemcpyDeviceToHost);
    printf("%s: %d %d\n", cudaGetErrorName(status), result[0], result[255]);
    cudaFree(a);
    cudaFree(b);
}
