#include <cstdio>
#include <cstring>

__global__ void count(const char *text, int n, int *bins) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && text[i] >= 'a' && text[i] <= 'z') atomicAdd(&bins[text[i] - 'a'], 1);
}

int main() {
    const char *words = "the quick brown fox jumps over the lazy dog and keeps on running";
    int n = strlen(words), bins[26], *dBins;
    char *dText;
    cudaMalloc(&dText, n);
    cudaMalloc(&dBins, sizeof bins);
    cudaMemcpy(dText, words, n, cudaMemcpyHostToDevice);
    cudaMemset(dBins, 0, sizeof bins);
    count<<<2, 32>>>(dText, n, dBins);
    cudaMemcpy(bins, dBins, sizeof bins, cudaMemcpyDeviceToHost);
    printf("e: %d, o: %d\n", bins[4], bins[14]);
}
