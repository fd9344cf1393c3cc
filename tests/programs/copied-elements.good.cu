// Copying an undefined value is no mistake, however it is written, and the copy is undefined too.
#include <cstdio>
#include <vector>

__global__ void half(float *out) {
    if (threadIdx.x < 4) out[threadIdx.x] = 1;
}

struct Triple { float a, b, c; };

int main() {
    float *onDevice, fetched[12], kept[12];
    cudaMalloc(&onDevice, sizeof fetched);
    half<<<1, 12>>>(onDevice);
    cudaMemcpy(fetched, onDevice, sizeof fetched, cudaMemcpyDeviceToHost);
    for (int i = 0; i < 12; i++) kept[i] = fetched[i]; /* keep */
    std::vector<double> wide(12);
    for (int i = 0; i < 12; i++) {
        float value = kept[i];
        wide[i] = value;
    }
    std::vector<Triple> triples(4);
    for (int i = 0; i < 4; i++) triples[i] = ((Triple *)kept)[i];
    printf("%g %g\n", wide[3], triples[1].a);
    cudaFree(onDevice);
}
