// Several threads each queue host functions, and wait for their own.
#include <cstdio>
#include <thread>
#include <unistd.h>

void CUDART_CB count(void *total) {
    usleep(2000);
    *(int *)total += 1;
}

void work(int *result) {
    int total = 0;
    for (int round = 0; round < 10; round++) {
        cudaLaunchHostFunc(cudaStreamPerThread, count, &total);
        cudaStreamSynchronize(cudaStreamPerThread);
    }
    *result = total;
}

int main() {
    int results[3];
    std::thread a(work, results), b(work, results + 1), c(work, results + 2);
    a.join();
    b.join();
    c.join();
    printf("%d %d %d\n", results[0], results[1], results[2]);
}
