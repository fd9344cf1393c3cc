title: The whole block must reach a barrier
topic: Inside kernels
symptoms: [partly wrong, wrong result, hang, no error]
question: >-
  The first 32 threads load a table into shared memory and call __syncthreads(). Then all 64 use the table. The values
  come out right today, so what is wrong with my barrier?
explanation: >-
  A barrier holds back only the threads that call it. Here the others branch around it, and may read the table before it
  is loaded. CUDA allows __syncthreads() in a branch only if the whole block takes that branch; otherwise the kernel may
  give wrong results or hang. Keep the load inside the if, and move the barrier after it.
broken:
  source: |
    __global__ void look_up(const int *table, int *out) {
        __shared__ int s[32];
        int t = threadIdx.x;
        if (t < 32) {
            s[t] = table[t];
            __syncthreads();
        }
        out[t] = s[t % 32];
    }
  steps:
    - {op: alloc, name: host_out, space: host, dtype: i32, len: 64}
    - {op: alloc, name: table, space: device, dtype: i32, len: 32}
    - {op: alloc, name: out, space: device, dtype: i32, len: 64}
    - {op: launch, kernel: iota, buffer: table, start: 1, note: 1 to 32.}
    - {op: launch, kernel: look_up, block: 64, args: [table, out], note: Threads 32 to 63 skip the barrier.}
    - {op: copy, to: host_out, from: out}
    - {op: read, from: host_out+128, len: 8, note: What threads 32 to 39 found. Should be 1 to 8.}
fixed:
  source: |
    __global__ void look_up(const int *table, int *out) {
        __shared__ int s[32];
        int t = threadIdx.x;
        if (t < 32) {
            s[t] = table[t];
        }
        __syncthreads();
        out[t] = s[t % 32];
    }
  steps:
    - {op: alloc, name: host_out, space: host, dtype: i32, len: 64}
    - {op: alloc, name: table, space: device, dtype: i32, len: 32}
    - {op: alloc, name: out, space: device, dtype: i32, len: 64}
    - {op: launch, kernel: iota, buffer: table, start: 1, note: 1 to 32.}
    - {op: launch, kernel: look_up, block: 64, args: [table, out], note: Threads 32 to 63 wait for the table too.}
    - {op: copy, to: host_out, from: out}
    - {op: read, from: host_out+128, len: 8, note: What threads 32 to 39 found. Should be 1 to 8.}
programs:
  broken: |
    #include <cstdio>

    // @source

    __global__ void iota(int *a) {
        a[threadIdx.x] = threadIdx.x + 1;  // @3
    }

    int main() {
        int host_out[64];  // @0
        int *table, *out;
        cudaMalloc(&table, 32 * sizeof(int));  // @1
        cudaMalloc(&out, sizeof(host_out));  // @2
        iota<<<1, 32>>>(table);  // @3

        look_up<<<1, 64>>>(table, out);  // @4

        cudaMemcpy(host_out, out, sizeof(host_out),  // @5
                   cudaMemcpyDeviceToHost);  // @5
        for (int i = 32; i < 40; i++) printf("%d ", host_out[i]);  // @6
        printf("\n");
        cudaFree(table);
        cudaFree(out);
    }
  fixed: |
    #include <cstdio>

    // @source

    __global__ void iota(int *a) {
        a[threadIdx.x] = threadIdx.x + 1;  // @3
    }

    int main() {
        int host_out[64];  // @0
        int *table, *out;
        cudaMalloc(&table, 32 * sizeof(int));  // @1
        cudaMalloc(&out, sizeof(host_out));  // @2
        iota<<<1, 32>>>(table);  // @3

        look_up<<<1, 64>>>(table, out);  // @4

        cudaMemcpy(host_out, out, sizeof(host_out),  // @5
                   cudaMemcpyDeviceToHost);  // @5
        for (int i = 32; i < 40; i++) printf("%d ", host_out[i]);  // @6
        printf("\n");
        cudaFree(table);
        cudaFree(out);
    }
