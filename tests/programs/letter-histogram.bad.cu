#include <cstdio>
#include <cstring>

__global__ void tally(const char *text, int *bins) {
    char letter = text[threadIdx.x];
    if (letter >= 'a' && letter <= 'z') atomicAdd(&bins[letter - 'a'], 1); // BUG uninitialized_read
}

int main() {
    const char *text = "she sells sea shells";
    int length = strlen(text), bins[26];
    char *dText;
    int *dBins;
    cudaMalloc(&dText, length);
    cudaMalloc(&dBins, sizeof(bins)); // BUG uninitialized_read
    cudaMemcpy(dText, text, length, cudaMemcpyHostToDevice);
    tally<<<1, length>>>(dText, dBins);
    cudaMemcpy(bins, dBins, sizeof(bins), cudaMemcpyDeviceToHost);
    printf("e: %d, s: %d\n", bins['e' - 'a'], bins['s' - 'a']); // BUG uninitialized_read
    cudaFree(dText);
    cudaFree(dBins);
}
