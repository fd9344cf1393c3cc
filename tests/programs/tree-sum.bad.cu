#include <cstdio>
// SAYS at the end of the loop's body

__global__ void sum(const int *in, int *out) {
    __shared__ int s[128];
    int t = threadIdx.x;
    s[t] = in[t];
    __syncthreads();
    for (int gap = blockDim.x / 2; gap > 0; gap /= 2) {
        if (t < gap) s[t] += s[t + gap]; // BUG data_race
    }
    if (t == 0) *out = s[0];
}

int main() {
    int *in, *out;
    cudaMallocManaged(&in, 128 * sizeof(int));
    cudaMallocManaged(&out, sizeof(int));
    for (int i = 0; i < 128; i++) in[i] = i;
    sum<<<1, 128>>>(in, out);
    cudaDeviceSynchronize();
    printf("%d\n", *out);
}
