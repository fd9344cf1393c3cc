// However long a host function takes, a wait for its stream covers it.
#include <cstdio>
#include <unistd.h>

void CUDART_CB answer(void *to) {
    usleep(300 * 1000);
    *(int *)to = 42;
}

int main() {
    int result = 0;
    cudaLaunchHostFunc(0, answer, &result);
    cudaDeviceSynchronize();
    printf("%d\n", result);
}
