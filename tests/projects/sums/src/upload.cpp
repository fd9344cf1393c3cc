#include <cuda_runtime.h>

#include "sums.h"

int *upload(const int *values, int len) {
    int *copy;
    cudaMalloc(&copy, len * sizeof(int));
#pragma omp parallel for num_threads(2)
    for (int half = 0; half < 2; half++) {
        int start = half * len / 2, end = (half + 1) * len / 2;
        cudaMemcpy(copy + start, values + start, (end - start) * sizeof(int), cudaMemcpyHostToDevice);
    }
    return copy;
}
