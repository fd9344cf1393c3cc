title: A row is as long as the width
topic: Inside kernels
symptoms: [partly wrong, wrong result, zeros, skewed image, works for some sizes, no error]
question: >-
  My kernel numbers the cells of a matrix by row and column: 11, 12, 13, then 21, and so on. Square matrices come out
  right. Why does one of 4 rows and 3 columns have gaps, and no last row?
explanation: >-
  Rows lie one after another, so row y starts at y * width. The kernel multiplies by the height, which is the same only
  in a square. Here the rows start 4 apart instead of 3, and the last lands past the end of the array, though x and y
  both pass the bounds test. Index with y * width + x, and test on shapes that are not square.
broken:
  source: |
    __global__ void number(int *a, int width, int height) {
        int x = blockIdx.x * blockDim.x + threadIdx.x;
        int y = blockIdx.y * blockDim.y + threadIdx.y;
        if (x < width && y < height)
            a[y * height + x] = 10 * (y + 1) + (x + 1);
    }
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 12}
    - {op: alloc, name: a, space: device, dtype: i32, len: 12, note: 4 rows of 3.}
    - {op: memset, to: a, value: 0}
    - {op: launch, kernel: number, block: [4, 4], args: [a, 3, 4], note: "The rows start at 0, 4, 8 and 12."}
    - {op: copy, to: host_a, from: a}
    - {op: read, from: host_a}
fixed:
  source: |
    __global__ void number(int *a, int width, int height) {
        int x = blockIdx.x * blockDim.x + threadIdx.x;
        int y = blockIdx.y * blockDim.y + threadIdx.y;
        if (x < width && y < height)
            a[y * width + x] = 10 * (y + 1) + (x + 1);
    }
  steps:
    - {op: alloc, name: host_a, space: host, dtype: i32, len: 12}
    - {op: alloc, name: a, space: device, dtype: i32, len: 12, note: 4 rows of 3.}
    - {op: memset, to: a, value: 0}
    - {op: launch, kernel: number, block: [4, 4], args: [a, 3, 4], note: "The rows start at 0, 3, 6 and 9."}
    - {op: copy, to: host_a, from: a}
    - {op: read, from: host_a}
programs:
  broken: |
    #include <cstdio>

    // @source

    int main() {
        const int width = 3, height = 4;
        int host_a[height][width];  // @0
        int *a;
        cudaMalloc(&a, sizeof(host_a));  // @1
        cudaMemset(a, 0, sizeof(host_a));  // @2

        number<<<1, dim3(4, 4)>>>(a, width, height);  // @3

        cudaMemcpy(host_a, a, sizeof(host_a),  // @4
                   cudaMemcpyDeviceToHost);  // @4
        for (int y = 0; y < height; y++) {  // @5
            for (int x = 0; x < width; x++)  // @5
                printf("%3d", host_a[y][x]);  // @5
            printf("\n");
        }
        cudaFree(a);
    }
  fixed: |
    #include <cstdio>

    // @source

    int main() {
        const int width = 3, height = 4;
        int host_a[height][width];  // @0
        int *a;
        cudaMalloc(&a, sizeof(host_a));  // @1
        cudaMemset(a, 0, sizeof(host_a));  // @2

        number<<<1, dim3(4, 4)>>>(a, width, height);  // @3

        cudaMemcpy(host_a, a, sizeof(host_a),  // @4
                   cudaMemcpyDeviceToHost);  // @4
        for (int y = 0; y < height; y++) {  // @5
            for (int x = 0; x < width; x++)  // @5
                printf("%3d", host_a[y][x]);  // @5
            printf("\n");
        }
        cudaFree(a);
    }
