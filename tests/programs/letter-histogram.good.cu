#include <cstdio>
#include <cstring>

__global__ void tally(const char *text, int *bins) {
    char letter = text[threadIdx.x];
    if (letter >= 'a' && letter <= 'z') atomicAdd(&bins[letter - 'a'], 1);
}

int main() {
    const char *text = "she sells sea shells";
    int length = strlen(text), bins[26];
    char *dText;
    int *dBins;
    cudaMalloc(&dText, length);
    cudaMalloc(&dBins, sizeof(bins));
    cudaMemset(dBins, 0, sizeof(bins));
    cudaMemcpy(dText, text, length, cudaMemcpyHostToDevice);
    tally<<<1, length>>>(dText, dBins);
    cudaMemcpy(bins, dBins, sizeof(bins), cudaMemcpyDeviceToHost);
    printf("e: %d, s: %d\n", bins['e' - 'a'], bins['s' - 'a']);
    cudaFree(dText);
    cudaFree(dBins);
}
