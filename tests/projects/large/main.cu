// A long launch in which only the middle block can go wrong: a.out MISTAKE BLOCKS
// Each line that can be blamed ends with the name of its mistake, and the kind of finding.
#include <cstdio>
#include <cstdlib>
#include <cstring>

constexpr int THREADS = 256;
enum Mistake { NONE, INDEX, BARRIER, UNWRITTEN, NEIGHBOUR, LOCAL, SKIPPED, WAITING };
const char *const NAMES[] = {"none", "index", "barrier", "unwritten", "neighbour", "local", "skipped", "waiting"};

__constant__ int weights[4] = {1, 2, 3, 4};

__global__ void count(int *numbers) { numbers[blockIdx.x * THREADS + threadIdx.x] = threadIdx.x; }

__device__ __noinline__ int weighted(const int *four) {
    int sum = 0;
    for (int i = 0; i < 4; i++) sum += weights[i] * four[i];
    return sum;
}

__global__ void reverse(const int *in, const int *fresh, int *out, unsigned long long *total, Mistake asked) {
    __shared__ int tile[THREADS];
    Mistake mistake = blockIdx.x == gridDim.x / 2 ? asked : NONE;
    size_t own = blockIdx.x * THREADS + threadIdx.x, len = gridDim.x * THREADS;
    tile[threadIdx.x] = in[mistake == INDEX && threadIdx.x == 7 ? len : own];  // index out_of_bounds
    if (mistake == WAITING && threadIdx.x < 16) __syncwarp();                  // waiting deadlock
    if (mistake != BARRIER) __syncthreads();
    int value = tile[THREADS - 1 - threadIdx.x], four[4];  // barrier data_race
    for (int i = 0; i < 4; i++) four[i] = value;
    four[mistake == LOCAL ? 4 : value % 4] = value;  // local out_of_bounds
    if (mistake == UNWRITTEN) value = tile[fresh[own] % THREADS];  // unwritten uninitialized_read
    out[mistake == NEIGHBOUR ? own + THREADS : own] = weighted(four) + blockIdx.x % 2;  // neighbour data_race
    for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
    if (threadIdx.x % 32 == 0) atomicAdd(total, value);
    if (own == len - 1) printf("the last thread has %d\n", four[0]);
    if (mistake != SKIPPED || threadIdx.x < 64) {
        __syncthreads();  // skipped divergent_barrier
        tile[threadIdx.x] = 0;
    }
}

// The checks of its generic accesses must leave a warp's lanes together, for its shuffles and its barriers.
__global__ void rounds(int *cells, bool is_shared) {
    __shared__ int near[THREADS];
    int *row = is_shared ? near : cells + blockIdx.x * THREADS, sum = 0;
    row[threadIdx.x] = 0;
    for (int round = 0; round < 6; round++) {
        asm volatile("barrier.sync 0;" ::: "memory");
        sum += __shfl_xor_sync(~0u, row[(threadIdx.x + 1) % THREADS] + row[0], 1);
        asm volatile("barrier.sync 0;" ::: "memory");
        row[threadIdx.x]++;
    }
    if (sum != 30) printf("thread %d has %d\n", threadIdx.x, sum);
}

int main(int, char **arguments) {
    int mistake = 0, blocks = atoi(arguments[2]), *in, *fresh, *out, ends[2];
    while (strcmp(NAMES[mistake], arguments[1])) mistake++;
    size_t len = (size_t)blocks * THREADS;
    unsigned long long *total;
    for (int **array : {&in, &fresh, &out}) cudaMalloc(array, len * sizeof(int));
    cudaMallocManaged(&total, sizeof *total);
    *total = 0;
    for (int is_shared = 0; is_shared < 2 && mistake == NONE; is_shared++) rounds<<<blocks, THREADS>>>(in, is_shared);
    count<<<blocks, THREADS>>>(in);
    reverse<<<blocks, THREADS>>>(in, fresh, out, total, Mistake(mistake));
    cudaMemcpy(ends, out, sizeof(int), cudaMemcpyDeviceToHost);
    cudaMemcpy(ends + 1, out + len - 2, sizeof(int), cudaMemcpyDeviceToHost);
    if (mistake == NONE) printf("%d %d %llu\n", ends[0], ends[1], *total / blocks);
    for (void *array : {(void *)in, (void *)fresh, (void *)out, (void *)total}) cudaFree(array);
}
