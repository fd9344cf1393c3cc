// A struct's padding may be written to a file, and a whole element that nothing set may not.
#include <cstdio>
#include <vector>

struct Sample { char tag; double value; };

__global__ void measure(Sample *samples) {
    samples[threadIdx.x].tag = 'a';
    samples[threadIdx.x].value = threadIdx.x;
}

int main() {
    const int n = 40;
    std::vector<Sample> samples(n);
    Sample *onDevice;
    cudaMalloc(&onDevice, n * sizeof(Sample));
    measure<<<1, n>>>(onDevice);
    cudaMemcpy(samples.data(), onDevice, n * sizeof(Sample), cudaMemcpyDeviceToHost);
    FILE *file = fopen("samples.bin", "wb");
    fwrite(samples.data(), sizeof(Sample), n, file);
    printf("%ld\n", ftell(file));
    fclose(file);
    cudaFree(onDevice);
}
