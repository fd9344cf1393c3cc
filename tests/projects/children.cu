// Kernels that launch kernels. The argument names a mistake.
#include <cstdio>
#include <cstring>

enum Mistake { NONE, POOL, EARLY, BARRIER, STREAMS, BLOCKS, SHAPE, SHARED, INDEX };
const char *NAMES[] = {"none", "pool", "early", "barrier", "streams", "blocks", "shape", "shared", "index"};
constexpr int THREADS = 64, COUNT = 4 * THREADS;

__global__ void add(int *data, int amount) { data[threadIdx.x] += amount; }  // index out_of_bounds
__global__ void count(int *total) { atomicAdd(total, 1); }
__global__ void copy_first(int *data) { data[1] = data[0]; }

__global__ void many(int *data, Mistake mistake) {
    if (blockIdx.x < 2 || mistake == POOL) count<<<1, 1>>>(data);  // pool invalid_launch
}

__global__ void fills_first(int *data, Mistake mistake) {
    int *own = data + blockIdx.x * THREADS;
    own[threadIdx.x] += threadIdx.x;  // barrier data_race
    if (mistake != BARRIER) __syncthreads();
    if (threadIdx.x == 0) add<<<1, THREADS>>>(own, 100);
}

__global__ void uses_results(int *data, Mistake mistake) {
    add<<<1, 1>>>(data, 5);
    if (mistake == EARLY) data[1] = data[0];  // early data_race
    else copy_first<<<1, 1, 0, cudaStreamTailLaunch>>>(data);
}

__global__ void in_streams(int *data, Mistake mistake) {
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    add<<<1, THREADS, 0, stream>>>(data, 1);
    add<<<1, THREADS, 0, stream>>>(data, 2);
    add<<<1, THREADS, 0, cudaStreamFireAndForget>>>(data + THREADS - (mistake == STREAMS), 3);  // streams data_race
    cudaStreamDestroy(stream);
}

__global__ void in_blocks(int *data, Mistake mistake) {
    add<<<1, 1>>>(data + (mistake == BLOCKS ? 0 : blockIdx.x), 7);  // blocks data_race
}

__global__ void halves(int *data, int length, Mistake mistake) {
    __shared__ int tile[THREADS];
    if (length > THREADS) {
        for (int half = 0; half < 2; half++) halves<<<1, 1, 0, cudaStreamFireAndForget>>>(data + half * length / 2, length / 2, mistake);
        return;
    }
    int *volatile target = mistake == SHARED ? tile : data;
    if (mistake == SHAPE) add<<<1, 2048>>>(data, 1);  // shape invalid_launch
    add<<<1, length>>>(target, 1000);  // shared invalid_argument
}

__global__ void from_the_heap(int *data, Mistake mistake) {
    int *block;
    cudaMalloc(&block, sizeof *block);
    *block = cudaGetLastError();
    data[2] += *block;
    cudaFree(block);
    add<<<1, 1 + (mistake == INDEX)>>>(data + COUNT - 1, 1);
}

__global__ void again(int *data, int left) {
    data[3]++;
    if (left > 0) again<<<1, 1, 0, cudaStreamTailLaunch>>>(data, left - 1);
}

int main(int, char **arguments) {
    int index = 0, values[COUNT], *data;
    while (strcmp(arguments[1], NAMES[index])) index++;
    Mistake mistake = Mistake(index);
    cudaMalloc(&data, sizeof values);
    cudaMemset(data, 0, sizeof values);
    many<<<16, 200>>>(data, mistake);
    fills_first<<<4, THREADS>>>(data, mistake);
    uses_results<<<1, 1>>>(data, mistake);
    in_streams<<<1, 1>>>(data, mistake);
    in_blocks<<<2, 1>>>(data, mistake);
    halves<<<1, 1>>>(data, COUNT, mistake);
    again<<<1, 1>>>(data, 299);
    from_the_heap<<<1, 1>>>(data, mistake);
    cudaMemcpy(values, data, sizeof values, cudaMemcpyDeviceToHost);
    printf("%d %d %d %d %d %d\n", values[0], values[1], values[2], values[3], values[THREADS], values[COUNT - 1]);
    cudaFree(data);
}
