// A tree of objects on the device's heap, with virtual functions: a.out BLOCKS [wrong]
// With `wrong`, one thread of the middle block reads past a leaf.
#include <cstdio>
#include <cstdlib>

constexpr int THREADS = 256, LEAVES = 100;

struct Hit {
    int leaves, sum;
};

struct Node {
    __device__ virtual void visit(int key, Hit &hit) const = 0;
    __device__ virtual ~Node() {}
};

struct Leaf : Node {
    int values[2];
    __device__ Leaf(int value) : values{value, value} {}
    __device__ void visit(int key, Hit &hit) const override { hit = {1, values[key]}; }  // wrong
};

struct Branch : Node {
    Node *children[10];
    __device__ void visit(int key, Hit &hit) const override {
        hit = {};
        for (Node *child : children) {
            Hit inner;
            child->visit(key, inner);
            hit.leaves += inner.leaves, hit.sum += inner.sum;
        }
    }
    __device__ ~Branch() {
        for (Node *child : children) delete child;
    }
};

__global__ void plant(Node **root) {
    Branch *top = new Branch;
    for (int first = 0; first < LEAVES; first += 10) {
        Branch *branch = new Branch;
        for (int i = 0; i < 10; i++) branch->children[i] = new Leaf(first + i);
        top->children[first / 10] = branch;
    }
    *root = top;
}

__global__ void walk(Node **root, int *sums, bool is_wrong) {
    Hit hit;
    (*root)->visit(is_wrong && blockIdx.x == gridDim.x / 2 && threadIdx.x == 3 ? 2 : threadIdx.x % 2, hit);
    sums[blockIdx.x * THREADS + threadIdx.x] = hit.leaves + hit.sum;
}

__global__ void fell(Node **root) { delete *root; }

int main(int count, char **arguments) {
    int blocks = atoi(arguments[1]), *sums, last;
    Node **root;
    cudaMalloc(&root, sizeof *root);
    cudaMalloc(&sums, blocks * THREADS * sizeof *sums);
    plant<<<1, 1>>>(root);
    walk<<<blocks, THREADS>>>(root, sums, count > 2);
    fell<<<1, 1>>>(root);
    cudaMemcpy(&last, sums + blocks * THREADS - 1, sizeof last, cudaMemcpyDeviceToHost);
    printf("%d\n", last);
    cudaFree(sums);
    cudaFree(root);
}
