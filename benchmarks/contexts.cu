// The least that a faulting scenario takes of the driver: a process, its context, and one illegal address.
__global__ void store(int *address) { *address = 1; }

int main() {
    store<<<1, 1>>>(nullptr);
    return cudaDeviceSynchronize() != cudaErrorIllegalAddress;
}
