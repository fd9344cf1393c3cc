__device__ int bias = 7;

extern "C" __global__ void add(int *to, const int *from, int len) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < len) to[i] = from[i] + bias;
}
