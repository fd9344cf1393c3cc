//! `gpumem exec` on the less usual things that builds and host code do.
#![cfg(has_nvcc)]

use std::process::Command;

use crate::cli::run;
use crate::cli_programs::Folder;
use crate::support::exec::{exec, exec_with, findings, found, processes};

const RACE: &str = "static __global__ void k(int *p) { *p = threadIdx.x; }\nvoid racy(int *p) { k<<<1, 2>>>(p); }";

/// Builds main.cu as ./a.out.
fn built(source: &str, options: &str) -> Folder {
    let folder = Folder::with(&[("main.cu", source)]);
    exec(&folder, &format!("nvcc main.cu {options}")).gave(0, &[]);
    folder
}

#[test]
fn a_program_at_low_addresses_is_not_taken_for_null() {
    let source = "#include <cstdlib>
__global__ void set(int *p) { *p = 3; }
int table[4];
int main(int argc, char **) {
    int *host = (int *)calloc(4, 4), *device;
    cudaMalloc(&device, 32);
    cudaMemcpy(device, table, 16, cudaMemcpyHostToDevice);
    cudaMemcpy(device, host, argc == 2 ? 32 : 16, cudaMemcpyHostToDevice);
    if (argc < 3) cudaHostRegister(host, 16, 0);
    set<<<1, 1>>>(host);
    cudaDeviceSynchronize();
    return *host - 3;
}";
    let folder = built(source, "-Xcompiler -no-pie");
    exec(&folder, "./a.out").said(0, &["no findings"]);
    exec(&folder, "./a.out long").said(1, &[]);
    assert_eq!(findings(&folder), [found("out_of_bounds", 8)]);
    exec(&folder, "./a.out not registered").said(1, &[]);
    assert_eq!(findings(&folder), [found("device_access_to_host_memory", 10)]);
}

#[test]
fn a_stack_protector_does_not_hide_that_a_value_is_returned() {
    let source = "int fetch(int *device) {
    int value;
    cudaMemcpy(&value, device, 4, cudaMemcpyDeviceToHost);
    return value;
}
int main() { int *p; cudaMalloc(&p, 4); int value = fetch(p); cudaFree(p); return value == 7; }";
    for option in ["-fno-stack-protector", "-fstack-protector-strong"] {
        let folder = built(source, &format!("-Xcompiler {option}"));
        exec(&folder, "./a.out").said(1, &["uninitialized_read", "1 error"]);
        assert_eq!(processes(&folder)[0]["checked"], "all");
    }
}

#[test]
fn sources_of_one_name_keep_their_own_kernels_and_a_verbose_link_is_checked() {
    let tame = RACE.replace("*p = threadIdx.x", "p[threadIdx.x] = 1").replace("racy", "tame");
    let main =
        "void racy(int *), tame(int *);\nint main() { int *p; cudaMalloc(&p, 8); tame(p); racy(p); cudaFree(p); }";
    let folder = Folder::with(&[("x/k.cu", &tame), ("y/k.cu", RACE), ("main.cu", main)]);
    // Newer CMakes try each compiler with that last option.
    for arguments in ["x/k.cu y/k.cu", "-rdc=true y/k.cu x/k.cu -Xlinker -v"] {
        exec(&folder, &format!("nvcc main.cu {arguments} && ./a.out"))
            .said(1, &["y/k.cu:1: error: data_race", "1 error"]);
        assert_eq!(processes(&folder)[0]["findings"][0]["stack"][0]["function"], "k");
    }
}

#[test]
fn host_code_left_from_a_plain_build_is_named_though_it_calls_no_cuda() {
    let main = "int first(int *);\nint main() { int *p; cudaMallocHost(&p, 4); *p = 0; return first(p); }";
    let folder = Folder::with(&[("main.cu", main), ("old.cpp", "int first(int *p) { return *p; }")]);
    let plain = "g++ -c old.cpp && ar rc libold.a old.o";
    run(Command::new("sh").current_dir(folder.path("")).args(["-c", plain]), "").gave(0, &[]);
    exec(&folder, "nvcc main.cu old.o && ./a.out").said(3, &["old.o was built without gpumem"]);
    exec(&folder, "nvcc main.cu -L. -lold && ./a.out").said(3, &["libold.a was built without gpumem"]);
    exec(&folder, "g++ -c old.cpp && nvcc main.cu old.o && ./a.out").said(0, &[]);
}

#[test]
fn silencing_one_mistake_hides_no_other() {
    let source = "__global__ void race(int *p) {
    p[0] = threadIdx.x;  // gpumem: ignore data_race
    p[1] = threadIdx.x;
}
int main(int argc, char **) {
    int *p, host;
    cudaMalloc(&p, 8);
    race<<<1, 2>>>(argc == 2 ? nullptr : p);
    cudaFree(p);
    if (argc == 3) cudaMemcpy(&host, p, 4, cudaMemcpyDeviceToHost);  // gpumem: ignore use_after_free
    if (argc == 3) cudaMemset(p, 0, 4);
}";
    let folder = built(source, "");
    exec(&folder, "./a.out").said(1, &["and again here, where it is not silenced"]);
    exec_with(&folder, "--ignore data_race", "./a.out after free").said(1, &["cudaMemset(p, 0, 4)", "not silenced"]);
    exec_with(&folder, "--ignore null_pointer", "./a.out null").said(3, &["A kernel's fault was silenced"]);
    folder.run("--predict --ignore null_pointer main.cu -- null").gave(3, &["A kernel's fault was silenced"]);

    exec_with(&folder, "--write-baseline known.json", "./a.out after free").said(1, &[]);
    exec_with(&folder, "--write-baseline known.json", "false").said(1, &[]);
    exec_with(&folder, "--baseline known.json", "./a.out after free").said(0, &["2 suppressed"]);
}

#[test]
fn a_baseline_may_hold_more_findings_than_a_single_program_gets() {
    let folder = built(&format!("int main() {{\nint *p;\n{}}}", "cudaMalloc(&p, 4);\n".repeat(70)), "");
    exec_with(&folder, "--ignore leak", "./a.out").said(0, &["69 suppressed"]);
}

#[test]
fn signals_vfork_and_a_cleared_environment_change_nothing() {
    let source = r#"#include <csignal>
#include <cstdio>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
__global__ void work(int *p) { for (int i = 0; i < 2000; i++) p[threadIdx.x] = p[threadIdx.x] * 3 + 1; }
volatile sig_atomic_t ticks;
int main(int argc, char **argv) {
    int *p, status;
    cudaMalloc(&p, 128);
    cudaMemset(p, 0, 128);
    if (vfork() == 0) _exit(7);
    wait(&status);
    std::thread([] {}).join();
    if (argc == 2) signal(SIGALRM, [](int) { if (++ticks == 20) _exit(0); });
    else signal(SIGALRM, [](int) { ticks = ticks + 1; });
    itimerval often = {{0, 1000}, {0, 1000}};
    setitimer(ITIMER_REAL, &often, nullptr);
    while (ticks < 50) work<<<1, 32>>>(p);
    cudaFree(p);
    if (argc == 3) cudaFree(p);
    printf("child %d\n", WEXITSTATUS(status));
}"#;
    let folder = built(source, "");
    exec(&folder, "timeout 60 ./a.out").said(0, &["no findings"]).gave(0, &["child 7"]);
    assert!(exec(&folder, "timeout 60 ./a.out quit; echo ended $?").out.contains("ended 0"));
    exec(&folder, "env -i ./a.out free twice; true").said(1, &["main.cu:22: error: double_free"]);
}

#[test]
fn rarer_host_code_is_checked_rightly() {
    let source = r#"#include <atomic>
#include <cstring>
#include <emmintrin.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
struct Pair { long a, b; };
struct __attribute__((packed)) { char tag; void *held; } packed;
void *allocated() { void *p; cudaMalloc(&p, 4); return p; }
void keep() {
    pthread_key_t key;
    pthread_key_create(&key, nullptr);
    pthread_setspecific(key, allocated());
    packed.held = allocated();
    *(void **)mmap(0, 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = allocated();
}
int main(int argc, char **) {
    keep();
    char *block = (char *)malloc(20);
    memset(block, 0, malloc_usable_size(block));
    if (argc > 1) _mm_storeu_si128((__m128i *)(block + 8), _mm_setzero_si128());
    std::atomic<Pair> pair({1, 2});
    Pair old = {1, 2};
    int bits = 6;
    __atomic_fetch_nand(&bits, 3, __ATOMIC_SEQ_CST);
    return !pair.compare_exchange_strong(old, {3, 4}) || pair.exchange({}).b != 4 || bits != ~2;
}"#;
    let folder = built(source, "-latomic");
    exec(&folder, "./a.out").said(0, &["no findings"]);
    exec(&folder, "./a.out overrun").said(1, &[]);
    assert_eq!(findings(&folder), [found("out_of_bounds", 21)]);
}
