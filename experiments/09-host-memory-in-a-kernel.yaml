title: A kernel cannot reach ordinary host memory
topic: Copies
symptoms: [array unchanged, illegal memory access, cudaErrorIllegalAddress, works on another machine, host pointer in a kernel]
question: >-
  I passed my malloc'ed array straight to a kernel that doubles it. The launch succeeded. Why has nothing changed?
explanation: >-
  A launch passes the pointer, not the array. The GPU cannot reach ordinary host memory, so the kernel faults, and the
  next call that waits reports it. A system with HMM or ATS does allow this, which is why the same code may work
  elsewhere. Copy the array to device memory and back, or allocate it as managed memory.
broken:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 4}
    - {op: write, to: host_a, values: [1, 2, 3, 4]}
    - {op: launch, kernel: scale, buffer: host_a, factor: 2}
    - {op: sync, note: The fault surfaces here.}
    - {op: read, from: host_a}
fixed:
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 4}
    - {op: write, to: host_a, values: [1, 2, 3, 4]}
    - {op: alloc, name: a, space: device, dtype: i32, len: 4}
    - {op: copy, to: a, from: host_a}
    - {op: launch, kernel: scale, buffer: a, factor: 2}
    - {op: copy, to: host_a, from: a}
    - {op: read, from: host_a}
programs:
  broken: |
    #include <cstdio>
    #include <cstdlib>

    __global__ void twice(int *a) {
        a[threadIdx.x] *= 2;  // @2
    }

    int main() {
        size_t bytes = 4 * sizeof(int);
        int *host_a = (int *)malloc(bytes);  // @0
        for (int i = 0; i < 4; i++) host_a[i] = i + 1;  // @1

        twice<<<1, 4>>>(host_a);  // @2
        cudaDeviceSynchronize();  // @3

        for (int i = 0; i < 4; i++) printf("%d ", host_a[i]);  // @4
        printf("\n");
        free(host_a);
    }
  fixed: |
    #include <cstdio>
    #include <cstdlib>

    __global__ void twice(int *a) {
        a[threadIdx.x] *= 2;  // @4
    }

    int main() {
        size_t bytes = 4 * sizeof(int);
        int *host_a = (int *)malloc(bytes);  // @0
        for (int i = 0; i < 4; i++) host_a[i] = i + 1;  // @1

        int *a;
        cudaMalloc(&a, bytes);  // @2
        cudaMemcpy(a, host_a, bytes, cudaMemcpyHostToDevice);  // @3
        twice<<<1, 4>>>(a);  // @4
        cudaMemcpy(host_a, a, bytes, cudaMemcpyDeviceToHost);  // @5
        cudaFree(a);

        for (int i = 0; i < 4; i++) printf("%d ", host_a[i]);  // @6
        printf("\n");
        free(host_a);
    }
