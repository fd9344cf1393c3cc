#include <cstdio>
#include <cuda_runtime.h>

const int WORDS = 1 << 16;

__global__ void paint(unsigned *memory, unsigned pattern) { memory[blockIdx.x * blockDim.x + threadIdx.x] = pattern; }

__global__ void inspect(const unsigned *memory, unsigned pattern, unsigned *faults) {
  if (memory[blockIdx.x * blockDim.x + threadIdx.x] != pattern) atomicAdd(faults, 1);
}

void report(const char *test, unsigned *faults) {
  unsigned seen = 0;
  cudaMemcpy(&seen, faults, sizeof(unsigned), cudaMemcpyDeviceToHost);
  printf("%s: %u\n", test, seen);
  cudaMemset(&seen, 0, sizeof(unsigned)); // BUG device_access_to_host_memory
}

int main() {
  unsigned *memory, *faults;
  cudaMalloc((void **)&memory, WORDS * sizeof(unsigned));
  cudaMalloc((void **)&faults, sizeof(unsigned));
  cudaMemset(faults, 0, sizeof(unsigned));

  paint<<<WORDS / 256, 256>>>(memory, 0xAAAAAAAAu);
  cudaMemset(memory + 100, 0, 3 * sizeof(unsigned));
  inspect<<<WORDS / 256, 256>>>(memory, 0xAAAAAAAAu, faults);
  report("three words spoiled", faults);

  paint<<<WORDS / 256, 256>>>(memory, 0x55555555u);
  inspect<<<WORDS / 256, 256>>>(memory, 0x55555555u, faults);
  report("untouched", faults);
  cudaFree(memory);
  cudaFree(faults);
  return 0;
}
// SAYS pass `faults` in place of `&seen`
