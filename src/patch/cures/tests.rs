//! Each case is a source in which `«old→new»` marks what the best candidate changes. `// here` marks the finding's
//! line, and `// there` the other one that a cure names.

use super::*;
use crate::explain::Cure::*;
use crate::ptx::line_code;

fn side(case: &str, is_new: bool) -> String {
    let pick = |(index, part): (usize, &'_ str)| match part.split_once('→').filter(|_| index % 2 == 1) {
        Some((old, new)) => String::from(if is_new { new } else { old }),
        None => part.into(),
    };
    case.split(['«', '»']).enumerate().map(pick).collect()
}

/// `cure` gets the line `there`, or else `here`. A case with no marks must get no candidate.
#[track_caller]
fn check_files(cases: &[&str], cure: impl Fn(u32) -> Cure) {
    for ending in ["\n", "\r\n"] {
        let files = |is_new| {
            let file = |case: &&str| SourceFile { name: String::new(), text: side(case, is_new).replace('\n', ending) };
            Vec::from_iter(cases.iter().map(file))
        };
        let (old, new) = (files(false), files(true));
        let marked = |mark: &str| {
            let find = |(file, it): (usize, &SourceFile)| {
                Some(Line { file, number: it.text.lines().position(|line| line.contains(mark))? as u32 + 1 })
            };
            old.iter().enumerate().find_map(find)
        };
        let line = marked("// here").unwrap();
        let there = marked("// there").unwrap_or(line);
        let mistake =
            Mistake { cure: cure(line_code(there.file, there.number)), line, stack: Vec::new(), related: Vec::new() };
        let texts = |files: &[SourceFile]| String::from_iter(files.iter().map(|file| file.text.as_str()));
        let (best, wanted) =
            (candidates(&old, &mistake).first().map(|it| texts(it)), (old != new).then(|| texts(&new)));
        assert!(best == wanted, "got\n{}\nfor\n{}", best.unwrap_or("nothing".into()), cases.concat());
    }
}

#[track_caller]
fn check(cure: Cure, cases: &[&str]) {
    check_with(|_| cure.clone(), cases);
}

#[track_caller]
fn check_with(cure: impl Fn(u32) -> Cure, cases: &[&str]) {
    for case in cases {
        check_files(&[case], &cure);
    }
}

/// For cases that are only the statements of a function.
#[track_caller]
fn check_in(head: &str, cure: impl Fn(u32) -> Cure, bodies: &[&str]) {
    for body in bodies {
        check_files(&[&format!("{head} {{\n{body}\n}}\n")], &cure);
    }
}

const MAIN: &str = "int main()";
const KERNEL: &str = "__global__ void k(float *a, int *count, int n)";

#[test]
fn a_guard_uses_the_kernels_own_length_and_skips_no_barrier() {
    let guard = |_| Guard { array: "a".into(), len: 100, parameters: vec![("n".into(), 100)] };
    let bodies = [
        "  int i = threadIdx.x;\n  «→if (i < n) »a[i] = 0; // here",
        "  int i = threadIdx.x;«→\n  if (i >= n) return;»\n  float v = a[i]; // here\n  a[i] = v * v;",
        "  int i = threadIdx.x;\n  if («→i + 1 < n && »a[i + 1] > 0) atomicAdd(count, 1); // here",
        "  __shared__ float s[64];\n  int i = threadIdx.x;\n  s[i] = «→i < n ? »a[i]«→ : 0»; // here\n  __syncthreads();\n  s[0] += s[i];",
        "  __shared__ float s[64];\n  int i = threadIdx.x;\n  «→if (i < n) »s[i] = a[i]; // here\n  __syncthreads();\n  s[0] = max(s[0], s[i]);",
        "  __shared__ float s[64];\n  int i = threadIdx.x;\n  float v = «→i < n ? »a[i]«→ : 0»; // here\n  s[i] = v * v;\n  __syncthreads();\n  s[i] += s[i + 1];\n  a[0] = sqrtf(s[0]);",
        "  __shared__ float s[64];\n  int i = threadIdx.x;\n  float v = a[i]; // here\n  s[i] = (v - 2) * (v - 2);\n  __syncthreads();\n  s[0] += s[i];",
        "  __shared__ float s[64];\n  int i = threadIdx.x;\n  float v = a[i]; // here\n  float w = v;\n  s[i] = expf(w);\n  __syncthreads();\n  s[0] += s[i];",
        "  __shared__ float s[64];\n  int i = threadIdx.x;\n  float v = a[i]; // here\n  v -= 2;\n  s[i] = v * v;\n  __syncthreads();\n  s[0] += s[i];",
        "  int i = threadIdx.x;\n  __syncthreads();\n  switch (a[i]) { case 2: *count = 1; } // here",
        "  int i = threadIdx.x;\n  __syncthreads();\n  if («→i < n && (»n ? a[i] : 1«→)») *count = 1; // here",
    ];
    check_in(KERNEL, guard, &bodies);
    check(
        Guard { array: "a".into(), len: 60, parameters: vec![("w".into(), 10), ("h".into(), 6)] },
        &[
            "template <class T> __global__ void k(T *a, int w, int h) { int x = threadIdx.x, y = threadIdx.y; «→if (y < h && x < w) »a[y * w + x] = 0; } // here",
        ],
    );
    let cases = [
        "#define N (10 * 10) // all\n__global__ void k(int *a) { «→if (threadIdx.x < N) »a[threadIdx.x] = 0; } // here",
        "__global__ void k(int *a«→, int n») {\n  int i = threadIdx.x;\n  «→if (i < n) »a[i] = 0; // here\n}\nint main() { int n = 100; k<<<(n + 63) / 64, 64>>>(d«→, n»); }",
        "__global__ void k(int *a) { a[threadIdx.x] = 0; } // here",
    ];
    check(Guard { array: "a".into(), len: 100, parameters: Vec::new() }, &cases);
}

#[test]
fn a_bound_is_made_strict_unless_the_loop_counts_from_one() {
    let bodies = [
        "  for (int i = 0; i «<=→<» n; i++)\n    if (n <= 9) a[i] = 0; // here",
        "  int i = threadIdx.x;\n  if (i «>→>=» n) return;\n  a[i] = 0; // here",
        "  for (int i = 1; i <= n; i++) a[i] = 0; // here",
    ];
    check_in(KERNEL, |_| StrictBound, &bodies);
}

#[test]
fn a_barrier_goes_where_every_thread_comes() {
    let barrier = |there| Barrier { lines: [there, line_code(0, 3)] };
    let bodies = [
        "  int t = threadIdx.x;\n  s[t] = 1; // here\n  r[t] = 2;\n«→  __syncthreads();\n»  // Sum.\n  #pragma unroll\n  for (int k = 0; k < 4; k++)\n    v += s[k]; // there",
        "  for (int at = 0; at < n; at += 64) {\n    s[threadIdx.x] = 1; // here\n    __syncthreads();\n    v += s[0]; // there\n    v += s[1];«→\n    __syncthreads();»\n  }",
        "\tfor (int d = 32; d > 0; d /= 2)«→ {»\n\t\tif (threadIdx.x < d) s[threadIdx.x] += s[threadIdx.x + d]; // here«→\n\t\t__syncthreads();\n\t}»",
        "  int i = threadIdx.x;\n  if (i < n) { s[i] = 1; // here\n«→  }\n  __syncthreads();\n  if (i < n) {\n»    a[i] = s[n - i]; // there\n  }",
        "\n  __shared__ int s[8]; int t = threadIdx.x; s[t] = 1; «→__syncthreads(); »a[t] = s[7 - t]; // here",
        "  for (int i = threadIdx.x; i < n; i += 64) {\n    s[i] = 1; // here\n    a[i] = s[0]; // there\n  }",
    ];
    check_in(KERNEL, barrier, &bodies);
}

#[test]
fn an_update_in_place_is_split_and_a_barrier_leaves_its_branch() {
    let bodies = [
        "«→  float value = a[threadIdx.x + 1];\n  __syncthreads();\n»  a[threadIdx.x] = «a[threadIdx.x + 1]→value»; // here",
        "  int t = threadIdx.x;\n«→  float value = {};\n  if (t >= n) value = a[t - n];\n  __syncthreads();\n»  if (t >= n) a[t] += «a[t - n]→value»; // here",
    ];
    check_in(KERNEL, |line| SplitUpdate { line }, &bodies);
    let bodies = [
        "  if (threadIdx.x < n) {\n    a[0] = 1;\n«    __syncthreads(); // here\n→»  }«→\n  __syncthreads(); // here»",
        "  if (threadIdx.x < n) {\n    a[0] = 1;\n«    __syncthreads(); // here\n→  }\n  __syncthreads();\n  if (threadIdx.x < n) {\n»    a[1] = 1;\n  }",
        "  if (a[threadIdx.x] > 0) {\n    a[threadIdx.x] = 0;\n    __syncthreads(); // here\n    a[1] = 1;\n  }",
    ];
    check_in(KERNEL, |_| BarrierForAll, &bodies);
}

#[test]
fn each_form_of_update_becomes_its_atomic() {
    let updates = [
        "«count[n]++→atomicAdd(&count[n], 1)»;",
        "«--*count→atomicSub(count, 1)»;",
        "«a[0] -= n + 1→atomicAdd(&a[0], -(n + 1))»;",
        "int own = 0; own++; «*count += own→atomicAdd(count, own)»;",
        "«*count |= n→atomicOr(count, n)»;",
        "«*count &= n→atomicAnd(count, n)»;",
        "«*count ^= n→atomicXor(count, n)»;",
        "«a[0] = n * 2 + a[0]→atomicAdd(&a[0], n * 2)»;",
        "«a[0] = a[0] + n - 1→atomicAdd(&a[0], n - 1)»;",
        "«*count = min(n, *count)→atomicMin(count, n)»;",
        "«if (n > *count) { *count = n; }→atomicMax(count, n);»",
        "«if (n < 9 && *count > n) *count = n;→if (n < 9) atomicMin(count, n);»",
        "int slot = «(*count)++→atomicAdd(count, 1)»;",
        "a[«++count[0]→(atomicAdd(&count[0], 1) + 1)»] = 1;",
        "a[0] *= 2;",
        "a[0] = n - a[0];",
    ];
    for update in updates {
        check_in(KERNEL, |line| Atomic { line }, &[&format!("{update} // here")]);
    }
}

#[test]
fn an_index_gets_its_blocks_offset_and_its_width() {
    let bodies = [
        "int i = blockIdx.x«→ * blockDim.x» + threadIdx.x;\na[i] = 0; // here",
        "int i = blockIdx.x * «gridDim.x→blockDim.x» + threadIdx.x;\na[i] = 0; // here",
        "int i = blockIdx.x «+→*» blockDim.x + threadIdx.x;\na[i] = 0; // here",
        "a[2 * «threadIdx.x→(blockIdx.x * blockDim.x + threadIdx.x)»] = 0; // here",
    ];
    check_in(KERNEL, |_| BlockOffset { axis: 0 }, &bodies);
    check_in(KERNEL, |_| PlainLoad, &["v = «__ldg(&a[n])→a[n]» + «__ldg(a + 1)→*(a + 1)»; // here"]);
    check(PlainLoad, &["__global__ void k(const int *«__restrict__ →»a) { v = a[0]; } // here"]);
    check_in(
        MAIN,
        |_| Widen,
        &[
            "«int→long long» bytes = «→(long long)»w * h * 4;\ncudaMalloc(&d, bytes); // here",
            "size_t bytes = «→(size_t)»w * h; // here",
            "int begin = «→(long long)»block * n / blocks; // here",
        ],
    );
}

#[test]
fn only_a_sum_is_zeroed() {
    let bodies = [
        "  __shared__ int s;«→\n  if (threadIdx.x == 0) s = 0;\n  __syncthreads();»\n  atomicAdd(&s, 1); // here",
        "  __shared__ int s[BINS];«→\n  for (int i = threadIdx.x; i < BINS; i += blockDim.x) s[i] = 0;\n  __syncthreads();»\n  atomicAdd(&s[n], 1); // here",
        "  __shared__ int s;\n  atomicMin(&s, n); // here",
        "  __shared__ int s;\n  for (;;) {\n    atomicAdd(&s, 1); // here\n    __syncthreads();\n    a[n] = s;\n  }",
    ];
    check_in(KERNEL, |_| ZeroShared { name: "s".into() }, &bodies);
    let bodies = [
        "float x, s«→ = 0»;\ns += a[0]; // here",
        "int s[4]«→ = {}»;\ns[n]++; // here",
        "float s;\nif (a[0] > s) s = a[0]; // here",
        "float s«→ = 0»;\nfor (;;) {\n  s += a[0]; // here\n  s = s + a[1];\n}\na[2] = s;",
        "float s;\nfor (;;) {\n  for (;;) s += a[0]; // here\n  a[n] = s;\n}",
    ];
    check_in(KERNEL, |_| ZeroLocal { name: "s".into() }, &bodies);
    let bodies = [
        "  CHECK(cudaMalloc((void **)&d, n * 4));«→\n  CHECK(cudaMemset(d, 0, n * 4));»\n  for (;;) k<<<1, 1>>>(d); // here",
        "  cudaMalloc(&d, 4);\n  for (;;) {\n    k<<<1, 1>>>(d); // here\n    cudaMemcpy(h, d, 4, cudaMemcpyDefault);\n  }",
    ];
    check_in(MAIN, |launch| Zero { pointer: "d".into(), size: None, bytes: 4, launch }, &bodies);
}

#[test]
fn a_grid_is_rounded_up_where_it_is_computed() {
    let bodies = [
        "k<<<«n / 128→(n + 127) / 128», 128>>>(d, n); // here",
        "int blocks = «ceil(n / threads)→(n + threads - 1) / threads»;\nk<float><<<blocks, threads>>>(d,\n  n); // here",
        "dim3 block(16, 16), grid(«w / block.x→(w + block.x - 1) / block.x», «h / block.y→(h + block.y - 1) / block.y»);\nk<<<grid, block>>>(d); // here",
        "int n = 300, threads = 128;\nk<<<«1→(n + threads - 1) / threads», threads>>>(d, n); // here",
        "k<<<(n + 127) / 128, 128>>>(d, 2 * n); // here",
    ];
    check_in(MAIN, |_| Grid { blocks: [3, 1, 1] }, &bodies);
    let header = "#pragma once\n#define T 128\n#define BLOCKS («N / T→(N + T - 1) / T»)\n";
    check_files(&["int main() { k<<<BLOCKS, T>>>(d); } // here", header], |_| Grid { blocks: [3, 1, 1] });
}

#[test]
fn a_launch_gets_its_shape_and_its_shared_memory() {
    check_in(MAIN, |_| CommaInShape, &["dim3 block = «→dim3»(16, 16);\nk<<<1, block>>>(d); // here"]);
    check_in(MAIN, |line| SwapShape { line }, &["k<<<«threads→blocks», «blocks→threads»>>>(d); // here"]);
    let opt_in = "«→cudaFuncSetAttribute(k<8>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);\n»k<8><<<1, 1, bytes>>>(d); // here";
    check_in(MAIN, |_| OptIn { bytes: 1 << 16 }, &[opt_in]);
    let bodies = [
        "k<float><<<1, threads«→, threads * sizeof(float)»>>>(d); // here",
        "float *d; dim3 block(8, 8);\nk<<<1, block, «0→block.x * block.y * sizeof(float)», stream>>>(d); // here",
        "k<int><<<1, 32, «n→n * sizeof(int)»>>>(d); // here",
        "k<int><<<1, 62«→, (62 + 2) * sizeof(int)»>>>(d); // here",
    ];
    let head = "template <class T> __global__ void k(T *a) { extern __shared__ T s[]; }\nint main()";
    check_in(head, |_| SharedBytes { bytes: 256, element_bytes: 4 }, &bodies);
}

#[test]
fn a_size_is_mended_where_it_is_written() {
    let bodies = [
        "float *d;\nCHECK(cudaMalloc((void **)&d, «n + 1→(n + 1) * sizeof(float)»)); // here",
        "float *d;\nint size = «w * h→w * h * sizeof(float)»;\ncudaMalloc(&d, size); // here\ncudaMemset(d, 0, size);",
        "int n = 9;\ncudaMalloc(&d, «n→n * sizeof(*d)»); // here\ncudaMemset(d, 0, «n→n * sizeof(*d)»);\nk<<<1, n>>>(d);",
    ];
    check_in(MAIN, |_| SizeInBytes { pointer: "d".into() }, &bodies);
    let cure = |whole: Option<&str>| SizeOfElement { pointer: "d".into(), whole: whole.map(String::from) };
    let bodies = [
        "double *d = (double *)malloc(n * «sizeof(float)→sizeof(double)»); // here",
        "int *d;\ncudaMalloc(&d, «sizeof(h)→n * sizeof(int)»); // here\ncudaMemset(d, 0, n * sizeof(int));",
    ];
    check_in(MAIN, |_| cure(None), &bodies);
    check_in(MAIN, |_| cure(Some("bytes")), &["cudaMemcpy(d, h, «sizeof(h)→bytes», kind); // here"]);
}

#[test]
fn arguments_and_parameters_are_mended() {
    let copy = "CHECK(cudaMemcpy(h, d, n,\n  «cudaMemcpyHostToDevice→cudaMemcpyDeviceToHost»)); // here";
    check_in(MAIN, |_| Direction { kind: "cudaMemcpyDeviceToHost".into() }, &[copy]);
    check_in(
        MAIN,
        |line| SwapArguments { line, positions: [1, 2] },
        &["CHECK(cudaMemset(d, «sizeof h→0», «0→sizeof h»)); // here"],
    );
    check_in(MAIN, |_| Argument { old: "&d".into(), new: "d".into() }, &["cudaFree((void *)«& d→d»); // here"]);
    let case = "void make(int, float*«→&»);\nvoid make(int n, float*«→&» d) {\n  cudaMalloc(&d, n); // here\n}";
    check(ByReference { parameter: "d".into() }, &[case]);
    let case = "void use(int n, const List «→&»list) {}\nint main() {\n  use(1, list); // here\n}";
    check_with(|call| ObjectByReference { class: "List".into(), call }, &[case]);
}

#[test]
fn a_device_variable_is_reached_through_its_symbol() {
    let bodies = [
        "«cudaMemcpy(&total, &h, 4, cudaMemcpyHostToDevice)→cudaMemcpyToSymbol(total, &h, 4)»; // here",
        "«cudaMemcpyAsync(&h, &total, 4, →cudaMemcpyFromSymbolAsync(&h, total, 4, 0, »cudaMemcpyDeviceToHost, s); // here",
        "int h« = total→»; // here«→\ncudaMemcpyFromSymbol(&h, total, sizeof(h));»",
        "«→int h_total;\ncudaMemcpyFromSymbol(&h_total, total, sizeof(h_total));\n»show(«total→h_total»); // here",
        "«total→int h_total» = 5; // here«→\ncudaMemcpyToSymbol(total, &h_total, sizeof(h_total));»",
        "«→int *d_total;\ncudaGetSymbolAddress((void **)&d_total, total);\n»k<<<1, 1>>>(«&total→d_total»); // here",
        "total += 1; // here",
    ];
    check_in("__device__ int total;\nint main()", |_| ThroughSymbol { name: "total".into() }, &bodies);
}

#[test]
fn a_wait_is_outside_the_loops_that_its_work_is_outside() {
    let bodies = [
        "  CHECK(cudaMallocManaged(&d, 4));\n  k<<<1, 1>>>(d); // there\n«→  CHECK(cudaDeviceSynchronize());\n»  for (;;)\n    for (;;) sum += d[0]; // here",
        "  cudaStream_t s;\n  for (;;) {\n    k<<<1, 1, 0, s>>>(d); // there\n    if (n) f();\n    else «→{ cudaStreamSynchronize(s); »sum += d[0];«→ }» // here\n  }",
        "  for (int i = 0; i < 2; i++) k<<<1, 1, 0, s[i]>>>(d); // there\n«→  cudaDeviceSynchronize();\n»  sum += d[0]; // here",
        "  k<<<1, 1, 0, a>>>(d); // there\n  cudaEventRecord(done, a);\n«→  cudaStreamWaitEvent(b, done, 0);\n»  k<<<1, 1, 0, b>>>(d); // here",
        "  k<<<1, 1>>>(d); «→cudaDeviceSynchronize(); »sum += d[0]; // here",
        "  int *d;\n  k<<<1, 1, 0, a>>>(d, 0); // there\n  k<<<1, 1, 0, b>>>(d, 8); // here",
    ];
    check_in(MAIN, |work| Wait { work }, &bodies);
    check_in(
        MAIN,
        |_| WaitForEvent,
        &["«→cudaEventSynchronize(stop);\n»cudaEventElapsedTime(&ms, start, stop); // here"],
    );
    let body = "k<<<1, 1, 0, a>>>(d); // there«→\ncudaEventRecord(done, a);»\ncudaStreamWaitEvent(b, done, 0); // here";
    check_in(MAIN, |work| RecordEvent { work }, &[body]);
    let bodies = [
        "if (cudaMalloc(&d, big) != cudaSuccess)«→ {»\n«→  cudaGetLastError();\n»  cudaMalloc(&d, 4); // here«→\n}»"
            .replace("cudaSuccess)", "cudaSuccess /* // there */)"),
        "status = cudaMalloc(&d, big); // here\nif (status != cudaSuccess) {\n«→  cudaGetLastError();\n»  retry();\n}"
            .into(),
    ];
    check_in(MAIN, |failed| ClearError { failed }, &bodies.each_ref().map(String::as_str));
}

#[test]
fn an_allocation_is_kept_and_freed_in_the_right_place() {
    check_in(MAIN, |_| Callee { name: "cudaFreeHost".into() }, &["«delete[] h→cudaFreeHost(h)»; // here"]);
    check_in(MAIN, |_| Callee { name: "free".into() }, &["«CHECK(cudaFree(h))→free(h)»; // here"]);
    let bodies = [
        "«  int *d;\n→»  cudaMalloc(&d, 4); // here",
        "«int *→»d = make(); // here",
        "int *e«, *d→»;\ncudaMalloc(&d, 4); // here",
    ];
    check_in(MAIN, |_| Undeclare { name: "d".into() }, &bodies);
    check_in(MAIN, |_| Remove, &["«  CHECK(cudaFree(d)); // here\n→»  f();", "if (d) cudaFree(d); // here"]);
    let bodies = [
        "«cudaFree(d); // there\n→»f(d); // here\ng(d);«→\ncudaFree(d); // there»\nreturn 0;",
        "for (;;) {\n  f(d); // here\n«  cudaFree(d); // there\n→»}«→\ncudaFree(d); // there»",
        "«cudaFree(d); // there\n→»f(d); // here\ncudaFree(d);",
    ];
    check_in(MAIN, |free| FreeLater { free }, &bodies);
    let bodies = [
        "for (;;) {\n  int *d;\n  cudaMalloc(&d, 4); // here\n  f(d);«→\n  cudaFree(d);»\n  g();\n}",
        "int *d«→ = nullptr»;\nfor (;;) {\n«→  cudaFree(d);\n»  cudaMalloc(&d, 4); // here\n}\nf(d);",
        "int *d;\ncudaMalloc(&d, 4); // here\nd = h;\nf(d);",
    ];
    check_in(MAIN, |_| Free { pointer: "d".into(), function: "cudaFree".into() }, &bodies);
}

#[test]
fn a_source_that_is_huge_deep_circular_or_no_code_gets_no_edit() {
    let launch = "int main() { k<<<n / 2, 2>>>(d); } // here\n";
    let cases = [
        format!("{launch}{}", "int a;\n".repeat(50_000)),
        format!("{launch}int a = {}1{};", "(".repeat(50_000), ")".repeat(50_000)),
        "int main() { int n = n * n; dim3 g(g.x, g.y); k<<<g, n>>>(d); } // here".into(),
        "}}) <<< \"\u{fffd} é // here".into(),
    ];
    check(Grid { blocks: [u32::MAX; 3] }, &cases.each_ref().map(String::as_str));
}

#[test]
fn any_cure_at_any_line_keeps_brackets_balanced() {
    let text = [
        include_str!("../../../tests/programs/rank-scores.bad.cu"),
        include_str!("../../../tests/programs/last-round.bad.cu"),
        include_str!("../../../tests/programs/workspace-squares.bad.cu"),
        "#define é 1\nvoid f(int *dev) { do if (dev) cudaFree(dev /* é */); else g('é'); while (k<<<1>>>()); cudaMemcpy(); }",
    ];
    for text in text {
        let files = [SourceFile { name: String::new(), text: text.into() }];
        for number in 0..=text.lines().count() as u32 + 1 {
            let (program, line, name) = (Program::new(&files), line_code(0, number), || String::from("dev"));
            let cures = [
                Guard { array: "score".into(), len: 512, parameters: vec![("me".into(), i64::MIN)] },
                StrictBound,
                Barrier { lines: [line, line_code(0, 11)] },
                Barrier { lines: [line, line_code(9, 1)] },
                SplitUpdate { line },
                BarrierForAll,
                Atomic { line },
                BlockOffset { axis: 0 },
                Widen,
                ZeroShared { name: "part".into() },
                Grid { blocks: [0; 3] },
                SharedBytes { bytes: u64::MAX, element_bytes: 2 },
                Zero { pointer: name(), size: None, bytes: 0, launch: line },
                SizeInBytes { pointer: name() },
                SizeOfElement { pointer: name(), whole: None },
                SwapArguments { line, positions: [1, 1] },
                ThroughSymbol { name: name() },
                ByReference { parameter: name() },
                Undeclare { name: name() },
                Remove,
                Wait { work: line },
                ClearError { failed: line },
                FreeLater { free: line },
                Free { pointer: "work".into(), function: "cudaFree".into() },
            ];
            for cure in cures {
                let mistake = Mistake { cure, line: Line { file: 0, number }, stack: Vec::new(), related: Vec::new() };
                for edited in edits(&program, &mistake).into_iter().flatten().filter_map(|it| edit::apply(&files, it)) {
                    let count = |marks: [char; 3]| edited[0].text.matches(marks).count();
                    assert_eq!(
                        count(['(', '[', '{']),
                        count([')', ']', '}']),
                        "{:?}\n{}",
                        mistake.cure,
                        edited[0].text
                    );
                }
            }
        }
    }
}
