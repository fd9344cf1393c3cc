#include <cstdio>

struct Board {
    int *cells = nullptr;
    Board() {
        cudaMalloc(&cells, 9 * sizeof(int));
    }
    ~Board() { cudaFree(cells); }
    void clear() { cudaMemset(cells, 0, 9 * sizeof(int)); }
    void fetch(int *to) { cudaMemcpy(to, cells, 9 * sizeof(int), cudaMemcpyDeviceToHost); }
};

int main() {
    int seen[9] = {7};
    Board board;
    board.clear();
    board.fetch(seen);
    printf("%d\n", seen[0]);
}
