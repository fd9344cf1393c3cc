// Every form of the tensor cores' instructions on seeded data, each with a digest of its results. h100.txt is what an
// H100 printed. With an argument, it also prints that form's inputs and results.
#include <cstdio>
#include <cstring>
#include <cuda_bf16.h>
#include <mma.h>
#include <string>
using namespace nvcuda::wmma;

constexpr int WARPS = 4, WORDS = 1280, STRIDE = 48;
struct Data {
    unsigned a[WORDS], b[WORDS], c[WORDS], d[WORDS];
};
Data *device, host[WARPS];
const char *shown = "";

// By the bits of a float's exponent and of its whole. An integer has no exponent.
struct Kind {
    int exponent, bits;
};
constexpr Kind F16{5, 16}, BF16{8, 16}, F32{8, 32}, F64{11, 32}, E4M3{4, 8}, E5M2{5, 8}, INT{0, 32};

unsigned next() {
    static unsigned long long state = 1;
    return (state = state * 6364136223846793005 + 1442695040888963407) >> 32;
}

// The first warp gets exponents near zero, the next two the least and a wide spread, and the last any bits at all.
void fill(unsigned *words, Kind kind, int warp) {
    for (int word = 0; word < WORDS; word++) {
        words[word] = next();
        for (int shift = 0; shift < 32 && kind.exponent && warp < 3; shift += kind.bits) {
            unsigned bias = (1 << kind.exponent - 1) - 1, place = shift + kind.bits - 1 - kind.exponent;
            unsigned exponent = warp == 0 ? bias - 1 + next() % 3 : warp == 1 ? next() % 3 + next() % 2 * bias : bias - 6 + next() % 12;
            words[word] = (words[word] & ~(2 * bias + 1 << place)) | exponent << place;
        }
    }
}

template <class Body> __global__ void with(Data *all, Body body) { body(all[blockIdx.x]); }
template <class Body> void launch(Body body) { with<<<WARPS, 32>>>(device, body); }
void launch(void (*kernel)(Data *)) { kernel<<<WARPS, 32>>>(device); }

template <class Kernel> void run(std::string name, Kernel kernel, Kind a, Kind b, Kind sum) {
    for (int warp = 0; warp < WARPS; warp++) {
        fill(host[warp].a, a, warp), fill(host[warp].b, b, warp), fill(host[warp].c, sum, warp);
        memset(host[warp].d, 0, sizeof host[warp].d);
    }
    cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
    launch(kernel);
    cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
    printf("%s", name.c_str());
    for (const Data &data : host) {
        unsigned digest = 0;
        for (unsigned word : data.d) digest = (digest << 5 | digest >> 27) * 2654435761u + word;
        printf(" %08x", digest);
    }
    puts("");
    for (int at = 0; at < WARPS * WORDS && (name == shown || !strcmp(shown, "all")); at++) {
        const Data &data = host[at / WORDS];
        printf("  %08x %08x %08x %08x\n", data.a[at % WORDS], data.b[at % WORDS], data.c[at % WORDS], data.d[at % WORDS]);
    }
}

// An instruction on registers. In `text`, D is %0 to %3, A is %4 to %11, B is %12 to %15, and C is D's.
#define KERNEL(Type, letter, text)                                                                            \
    [] __device__(Data &data) {                                                                               \
        Type *a = (Type *)data.a + threadIdx.x, *b = (Type *)data.b + threadIdx.x, d[4];                      \
        for (int i = 0; i < 4; i++) d[i] = ((Type *)data.c)[threadIdx.x + 32 * i];                            \
        asm(text ";" : "+" letter(d[0]), "+" letter(d[1]), "+" letter(d[2]), "+" letter(d[3])                 \
            : letter(a[0]), letter(a[32]), letter(a[64]), letter(a[96]), letter(a[128]), letter(a[160]),      \
              letter(a[192]), letter(a[224]), letter(b[0]), letter(b[32]), letter(b[64]), letter(b[96]));     \
        for (int i = 0; i < 4; i++) ((Type *)data.d)[threadIdx.x + 32 * i] = d[i];                            \
    }

#define D2 "{%0, %1}"
#define D4 "{%0, %1, %2, %3}"
#define A1 "{%4}"
#define A2 "{%4, %5}"
#define A4 "{%4, %5, %6, %7}"
#define A8 "{%4, %5, %6, %7, %8, %9, %10, %11}"
#define B1 "{%12}"
#define B2 "{%12, %13}"
#define B4 "{%12, %13, %14, %15}"
#define PRODUCT(shape, types, D, A, B) "mma.sync.aligned." shape ".row.col." types " " D ", " A ", " B ", " D
#define MMA(shape, types, D, A, B, ...) run(shape "." types, KERNEL(unsigned, "r", PRODUCT(shape, types, D, A, B)), __VA_ARGS__)
#define DOUBLES(shape, D, A, B) run(shape ".f64", KERNEL(double, "d", PRODUCT(shape, "f64.f64.f64.f64", D, A, B)), F64, F64, F64)
#define OTHER(form, operands) run(form, KERNEL(unsigned, "r", form " " operands), INT, INT, INT)

template <int COUNT, bool IS_TRANSPOSED> __global__ void load_matrix(Data *all) {
    __shared__ __align__(16) unsigned rows[256];
    Data &data = all[blockIdx.x];
    for (int i = threadIdx.x; i < 256; i += 32) rows[i] = data.a[i];
    __syncwarp();
    unsigned d[4] = {}, *row = rows + threadIdx.x * 7 % 64 * 4, address = __cvta_generic_to_shared(row);
#define LOAD(form, D, place) asm volatile("ldmatrix.sync.aligned.m8n8." form ".b16 " D ", [" place "];" : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "r"(address), "l"(row) : "memory")
    if (COUNT == 1) LOAD("x1.shared", "{%0}", "%4");
    if (COUNT == 2 && IS_TRANSPOSED) LOAD("x2.trans.shared", D2, "%4");
    if (COUNT == 2 && !IS_TRANSPOSED) LOAD("x2", D2, "%5");
    if (COUNT == 4 && IS_TRANSPOSED) LOAD("x4.trans.shared", D4, "%4");
    if (COUNT == 4 && !IS_TRANSPOSED) LOAD("x4.shared", D4, "%4");
    for (int i = 0; i < 4; i++) data.d[threadIdx.x + 32 * i] = d[i];
}

// The last 256 words of the results show which elements each lane holds.
template <int M, int N, int K, class Factor, class Stored, class Added, class Sum, class A, class B, layout_t C, bool IS_SHARED>
__global__ void multiply(Data *all) {
    __shared__ __align__(32) unsigned copies[2][WORDS];
    Data &data = all[blockIdx.x];
    for (int i = threadIdx.x; i < WORDS && IS_SHARED; i += 32) copies[0][i] = data.a[i], copies[1][i] = data.b[i];
    __syncwarp();
    constexpr int DEEP = K > 16 ? 256 : STRIDE, WIDE = C == mem_row_major ? N + 8 : M + 8;
    fragment<matrix_a, M, N, K, Factor, A> a;
    fragment<matrix_b, M, N, K, Factor, B> b;
    fragment<accumulator, M, N, K, Added> c;
    fragment<accumulator, M, N, K, Sum> d;
    load_matrix_sync(a, (Stored *)(IS_SHARED ? copies[0] : data.a), DEEP);
    load_matrix_sync(b, (Stored *)(IS_SHARED ? copies[1] : data.b), DEEP);
    load_matrix_sync(c, (Added *)data.c, WIDE, C);
    if constexpr (K == 128) bmma_sync(d, a, b, c);
    else mma_sync(d, a, b, c);
    store_matrix_sync((Sum *)data.d, d, WIDE, C);
    for (int i = 0; i < c.num_elements; i++) ((Added *)(data.d + WORDS - 256))[threadIdx.x + 32 * i] = c.x[i];
}

template <int M, int N, int K, class Factor, class Stored, class Added, class Sum> void layouts(const char *types, Kind factor, Kind sum) {
    std::string name = "wmma." + std::to_string(M) + "x" + std::to_string(N) + "x" + std::to_string(K) + "." + types;
    run(name + ".row.col", multiply<M, N, K, Factor, Stored, Added, Sum, row_major, col_major, mem_row_major, false>, factor, factor, sum);
    run(name + ".row.col.shared", multiply<M, N, K, Factor, Stored, Added, Sum, row_major, col_major, mem_col_major, true>, factor, factor, sum);
    if constexpr (K <= 16) {
        run(name + ".col.row", multiply<M, N, K, Factor, Stored, Added, Sum, col_major, row_major, mem_col_major, false>, factor, factor, sum);
        run(name + ".col.row.shared", multiply<M, N, K, Factor, Stored, Added, Sum, col_major, row_major, mem_row_major, true>, factor, factor, sum);
    }
}

template <int M, int N> void types() {
    layouts<M, N, 16, half, half, float, float>("f16.f32", F16, F32);
    layouts<M, N, 16, half, half, half, half>("f16.f16", F16, F16);
    layouts<M, N, 16, __nv_bfloat16, __nv_bfloat16, float, float>("bf16", BF16, F32);
    layouts<M, N, 16, signed char, signed char, int, int>("s8", INT, INT);
}

int main(int count, char **arguments) {
    if (count > 1) shown = arguments[1];
    cudaMalloc(&device, sizeof host);
    MMA("m16n8k16", "f32.f16.f16.f32", D4, A4, B2, F16, F16, F32);
    MMA("m16n8k8", "f32.f16.f16.f32", D4, A2, B1, F16, F16, F32);
    MMA("m16n8k16", "f16.f16.f16.f16", D2, A4, B2, F16, F16, F16);
    MMA("m16n8k8", "f16.f16.f16.f16", D2, A2, B1, F16, F16, F16);
    MMA("m16n8k16", "f32.bf16.bf16.f32", D4, A4, B2, BF16, BF16, F32);
    MMA("m16n8k8", "f32.bf16.bf16.f32", D4, A2, B1, BF16, BF16, F32);
    MMA("m16n8k8", "f32.tf32.tf32.f32", D4, A4, B2, F32, F32, F32);
    MMA("m16n8k4", "f32.tf32.tf32.f32", D4, A2, B1, F32, F32, F32);
    MMA("m16n8k32", "f32.e4m3.e4m3.f32", D4, A4, B2, E4M3, E4M3, F32);
    MMA("m16n8k32", "f32.e5m2.e4m3.f32", D4, A4, B2, E5M2, E4M3, F32);
    MMA("m16n8k32", "f16.e4m3.e5m2.f16", D2, A4, B2, E4M3, E5M2, F16);
    MMA("m16n8k16", "f32.e4m3.e4m3.f32", D4, A2, B1, E4M3, E4M3, F32);
    MMA("m8n8k16", "s32.u8.s8.s32", D2, A1, B1, INT, INT, INT);
    MMA("m16n8k16", "s32.s8.s8.s32", D4, A2, B1, INT, INT, INT);
    MMA("m16n8k32", "satfinite.s32.u8.u8.s32", D4, A4, B2, INT, INT, INT);
    MMA("m8n8k32", "s32.s4.u4.s32", D2, A1, B1, INT, INT, INT);
    MMA("m16n8k64", "s32.s4.s4.s32", D4, A4, B2, INT, INT, INT);
    MMA("m8n8k128", "s32.b1.b1.s32.xor.popc", D2, A1, B1, INT, INT, INT);
    MMA("m16n8k256", "s32.b1.b1.s32.and.popc", D4, A4, B2, INT, INT, INT);
    DOUBLES("m8n8k4", D2, A1, B1);
    DOUBLES("m16n8k8", D4, A4, B2);
    DOUBLES("m16n8k16", D4, A8, B4);
    OTHER("movmatrix.sync.aligned.m8n8.trans.b16", "%0, %4");
    OTHER("redux.sync.add.s32", "%0, %4, -1");
    OTHER("redux.sync.min.s32", "%0, %4, -1");
    OTHER("redux.sync.max.u32", "%0, %4, -1");
    OTHER("redux.sync.xor.b32", "%0, %4, -1");
    run("ldmatrix.x1", load_matrix<1, false>, INT, INT, INT);
    run("ldmatrix.x2", load_matrix<2, false>, INT, INT, INT);
    run("ldmatrix.x2.trans", load_matrix<2, true>, INT, INT, INT);
    run("ldmatrix.x4", load_matrix<4, false>, INT, INT, INT);
    run("ldmatrix.x4.trans", load_matrix<4, true>, INT, INT, INT);
    types<16, 16>();
    types<32, 8>();
    types<8, 32>();
    layouts<16, 16, 16, half, half, half, float>("f16.f16.f32", F16, F16);
    layouts<16, 16, 16, half, half, float, half>("f16.f32.f16", F16, F32);
    layouts<16, 16, 8, precision::tf32, float, float, float>("tf32", F32, F32);
    layouts<8, 8, 4, double, double, double, double>("f64", F64, F64);
    layouts<8, 8, 32, experimental::precision::s4, int, int, int>("s4", INT, INT);
    layouts<8, 8, 128, experimental::precision::b1, int, int, int>("b1", INT, INT);
    cudaFree(device);
}
