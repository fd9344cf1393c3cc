#include <cstdio>
#include <cstring>

__global__ void shout(char *text) { text[threadIdx.x] -= 'a' - 'A'; }

int main() {
    char *text;
    cudaMallocManaged(&text, 6);
    strcpy(text, "hello");
    shout<<<1, 5>>>(text);
    cudaDeviceSynchronize();
    printf("%s, %.1f\n", text, 1.5);
    cudaFree(text);
}
