// Real data that has the bits of the checker's own patterns, and in the broken form a variable that really is unset.
#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void invert(const unsigned *in, unsigned *out) {
    if (in[threadIdx.x] != 7) out[threadIdx.x] = ~in[threadIdx.x]; // BUG uninitialized_read
}

void show(const unsigned *words) {
    unsigned *in, *out, result;
    cudaMalloc(&in, sizeof result);
    cudaMalloc(&out, sizeof result);
    cudaMemcpy(in, words, sizeof result, cudaMemcpyHostToDevice);
    invert<<<1, 1>>>(in, out);
    cudaMemcpy(&result, out, sizeof result, cudaMemcpyDeviceToHost);
    printf("%08x\n", result);
    cudaFree(in);
    cudaFree(out);
}

int main() {
    unsigned ramp[256], mask = 0xfefefefe, canary[4], later;
    for (unsigned i = 0; i < 256; i++) ramp[i] = i * 0x01010101u;
    memset(canary, 0xfe, sizeof canary);
    unsigned pattern = 0xfff5a3c9, *loaded = (unsigned *)malloc(8);
    FILE *file = fmemopen(&pattern, sizeof pattern, "rb");
    fread(loaded, sizeof pattern, 1, file);
    sscanf("fff5a3c9", "%x", loaded + 1);
    const unsigned *all[] = {ramp + 254, &mask, canary, loaded, loaded + 1, &later};
    for (const unsigned *words : all) show(words);
}
