// Kernels that allocate. The first argument names a mistake, which one block in the middle makes.
#include <cstdio>
#include <cstdlib>
#include <cstring>

enum Mistake { NONE, OVERRUN, UNWRITTEN, LATE, TWICE, DANGLING };
const char *NAMES[] = {"none", "overrun", "unwritten", "late", "twice", "dangling"};
constexpr int THREADS = 64;

__global__ void own_scratch(int *sums, int **last, Mistake mistake) {
    if (blockIdx.x != gridDim.x / 2 || threadIdx.x != 5) mistake = NONE;
    int count = 1 + threadIdx.x % 12, sum = 0;
    int *scratch = new int[count];
    for (int i = mistake == UNWRITTEN; i < count + (mistake == OVERRUN); i++) {
        scratch[i] = i;  // overrun out_of_bounds
    }
#pragma unroll 1
    for (int i = 0; i < count; i++) {
        sum += scratch[scratch[i]];  // unwritten uninitialized_read
    }
    if (mistake == DANGLING) *last = scratch;
    delete[] scratch;
    if (mistake == TWICE) free(*(int *volatile *)&scratch);  // twice double_free
    sums[blockIdx.x * THREADS + threadIdx.x] = sum;
}

__global__ void shared_scratch(int *sums, int **last, Mistake mistake) {
    __shared__ short *scratch;
    int *sum = sums + blockIdx.x * THREADS + threadIdx.x;
    if (blockIdx.x != gridDim.x / 2) mistake = NONE;
    if (threadIdx.x == 0) scratch = (short *)malloc(THREADS * sizeof(short));
    __syncthreads();
    scratch[threadIdx.x] = *sum;
    __syncthreads();
    *sum += scratch[THREADS - 1 - threadIdx.x];
    __syncthreads();
    if (threadIdx.x == 0) free(scratch);
    __syncthreads();
    if (mistake == LATE) *sum = scratch[threadIdx.x];  // late use_after_free
    if (mistake == DANGLING) *sum = **last;  // dangling use_after_free
}

int main(int, char **arguments) {
    int mistake = 0, blocks = atoi(arguments[2]), *sums, **last, tail[2];
    while (strcmp(arguments[1], NAMES[mistake])) mistake++;
    cudaMalloc(&sums, blocks * THREADS * sizeof(int));
    cudaMalloc(&last, sizeof(int *));
    own_scratch<<<blocks, THREADS>>>(sums, last, Mistake(mistake));
    shared_scratch<<<blocks, THREADS>>>(sums, last, Mistake(mistake));
    cudaMemcpy(tail, sums + blocks * THREADS - 6, sizeof tail, cudaMemcpyDeviceToHost);
    printf("%d %d\n", tail[0], tail[1]);
    cudaFree(sums);
    cudaFree(last);
}
