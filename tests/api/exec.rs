//! `gpumem exec`: projects that are built and tested as their maintainers would, and binaries that were built without it.
#![cfg(has_nvcc)]

use std::process::Command;

use include_dir::{Dir, include_dir};
use serde_json::{Value, json};

use crate::cli::run;
use crate::cli_programs::Folder;
use crate::support::exec::{build_plainly, exec, exec_with, findings, found, processes, read_json, stack};
use crate::support::reports::column;
use crate::support::{command, nvcc};

static SUMS: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/projects/sums");

const OVERRUN: &str = r#"#include <cstdio>
__device__ __forceinline__ int next(const int *a, int i) {
    return a[i + 1];
}
__global__ void shift(int *to, const int *from) {
    to[threadIdx.x] = next(from, threadIdx.x);
}
void launch(int *to, int *from) { shift<<<1, 32>>>(to, from); }
int main(int argc, char **) {
    int *to, *from, first;
    cudaMalloc(&to, 128);
    cudaMalloc(&from, argc > 1 ? 132 : 128);
    cudaMemset(from, 0, argc > 1 ? 132 : 128);
    launch(to, from);
    cudaMemcpy(&first, to, sizeof first, cudaMemcpyDeviceToHost);
    printf("first %d\n", first);
    cudaFree(to);
    cudaFree(from);
}
"#;

#[test]
#[cfg_attr(has_gpu, ignore = "needs CMake, Ninja and GoogleTest")]
fn a_mistake_in_a_cmake_project_fails_just_its_test() {
    let folder = Folder::with(&[]);
    SUMS.extract(folder.path("")).unwrap();
    let test = "cmake --build build && ctest --test-dir build -j4 --output-on-failure";
    exec(&folder, &format!("cmake -G Ninja -DCMAKE_BUILD_TYPE=Release -B build && {test}"))
        .said(0, &["gpumem: no findings in"])
        .gave(0, &["100% tests passed", "out of 5"]);
    assert!(processes(&folder).iter().all(|process| process["checked"] == "all"));

    let steps = String::from_utf8(folder.read("src/steps.cu")).unwrap();
    folder.write("src/steps.cu", steps.replace("len - 1 - i", "len - i"));
    let ran = exec(&folder, test).gave(1, &["1 tests failed out of 5", "Sums.CanBeReversed (Failed)"]);
    assert_eq!(ran.err.matches("error[out_of_bounds]").count(), 1, "{}", ran.err);
    let failed = Vec::from_iter(processes(&folder).into_iter().filter(|it| it["findings"] != json!([])));
    assert_eq!((failed.len(), &failed[0]["command"][1]), (1, &json!("--gtest_filter=Sums.CanBeReversed")));
    let frames = stack(&failed[0]["findings"][0]);
    assert!(frames[0].starts_with("swap_ends src/steps.cu:"), "{frames:?}");
    assert_eq!(
        frames[1..4],
        ["swap_all src/sum.cu:14", "reverse src/sum.cu:25", "Sums_CanBeReversed_Test::TestBody test/sums_test.cpp:24"]
    );
}

#[test]
fn a_makefile_that_names_its_compilers_by_path_is_checked_too() {
    let makefile = format!(
        "shift: shift.o\n\t/usr/bin/g++ -s -O2 shift.o -o shift -lcudart_static -ldl\n\
         shift.o: shift.cu\n\t{} -O3 -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -c shift.cu\n",
        nvcc()
    );
    let folder = Folder::with(&[("shift.cu", OVERRUN), ("Makefile", &makefile)]);
    exec(&folder, "make && ./shift roomy").said(0, &["no findings in 1 process"]).gave(0, &["first 0"]);

    let ran = exec(&folder, "./shift & ./shift; wait; true")
        .said(1, &["shift.cu:3: error: out_of_bounds", "1 error in 2 processes"]);
    assert_eq!(ran.err.matches("error[out_of_bounds]").count(), 1, "{}", ran.err);
    let expected = ["next shift.cu:3", "shift shift.cu:6", "launch shift.cu:8", "main shift.cu:14"];
    assert_eq!(stack(&processes(&folder)[0]["findings"][0]), expected);

    // By itself, it is an ordinary program that fails.
    run(&mut Command::new(folder.path("shift")), "")
        .said(1, &["error[out_of_bounds]", "shift.cu:3"])
        .gave(1, &["first 0"]);
}

#[test]
fn a_checked_program_keeps_its_files_input_children_and_exit_code() {
    let source = r#"#include <cstdio>
#include <cstdlib>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char word[16];
    scanf("%15s", word);
    FILE *file = fopen("../out.txt", "w");
    fprintf(file, "%s %s", word, argv[1]);
    fclose(file);
    int *p, status;
    if (fork() == 0) {
        for (int fd = 3; fd < 256; fd++) close(fd);
        cudaMalloc(&p, 4);
        cudaFree(p);
        if (argc > 2) cudaFree(p);
        exit(0);
    }
    wait(&status);
    printf("child %d\n", WEXITSTATUS(status));
    fflush(stdout);
    cudaFree(0);
    if (fork() == 0) exit(cudaMalloc(&p, 4));
    wait(&status);
    printf("late child %d, shell %d\n", WEXITSTATUS(status), system("true"));
    return atoi(argv[1]);
}
"#;
    let folder = Folder::with(&[("sub/main.cu", source)]);
    exec(&folder, "cd sub && nvcc main.cu && ./a.out 0").gave(0, &["child 0\nlate child 3, shell 0"]);
    assert_eq!((folder.read("out.txt"), processes(&folder).len()), (b"typed 0".into(), 3));
    exec(&folder, "cd sub && ./a.out 7").said(1, &["no findings", "the command failed (exit status: 7)"]);
    exec(&folder, "cd sub && ./a.out 0 twice").said(1, &["sub/main.cu:16"]).gave(1, &["child 1\n"]);
    assert_eq!(findings(&folder), [found("double_free", 16)]);
}

#[test]
fn a_binary_built_without_gpumem_is_checked_as_far_as_it_can_be() {
    let folder = Folder::with(&[("shift.cu", OVERRUN)]);
    build_plainly(&folder, "-O2 -cudart shared -Xfatbin=-compress-all shift.cu -o bare");
    exec(&folder, "./bare roomy")
        .said(3, &["bare was built without gpumem", "its host code was not"])
        .gave(3, &["first 0"]);
    exec(&folder, "./bare").said(1, &["error[out_of_bounds]", "shift: error: out_of_bounds"]);
    let finding = &processes(&folder)[0]["findings"][0];
    assert_eq!((&finding["stack"][0], &finding["line"]), (&json!({"function": "shift"}), &Value::Null));

    // CUDA 12.8 brought this option, whose `speed` is LZ4, the only kind before.
    let help = run(Command::new(nvcc()).arg("--help"), "").out;
    let mode = if help.contains("--compress-mode") { " --compress-mode=speed" } else { "" };
    build_plainly(&folder, &format!("-g -lineinfo -cudart shared -Xfatbin=-compress-all{mode} shift.cu -o with-lines"));
    exec(&folder, "./with-lines").said(1, &[]);
    let expected = ["next shift.cu:3", "shift shift.cu:6", "launch shift.cu:8", "main shift.cu:14"];
    assert_eq!(stack(&processes(&folder)[0]["findings"][0]), expected);

    build_plainly(&folder, "-cudart shared -gencode arch=compute_90,code=sm_90 shift.cu -o no-ptx");
    exec(&folder, "exec ./no-ptx roomy").said(3, &["no PTX", "Rebuild it"]);
    exec(&folder, "./no-ptx roomy || true").said(3, &["only partly checked"]);
}

#[test]
fn an_object_left_from_a_plain_build_is_not_passed_as_checked() {
    let folder = Folder::with(&[("shift.cu", OVERRUN)]);
    build_plainly(&folder, "-c shift.cu");
    exec(&folder, "nvcc shift.o && ./a.out roomy").said(3, &["Part of a.out was built without gpumem"]);
}

#[test]
fn a_killed_process_is_not_passed_as_checked() {
    let folder = Folder::with(&[("main.cu", "#include <csignal>\nint main() { cudaFree(0); raise(SIGKILL); }")]);
    exec(&folder, "nvcc main.cu && ./a.out; true").said(3, &["The process was killed"]);
}

#[test]
fn findings_are_silenced_in_three_ways_and_always_counted() {
    let folder = Folder::with(&[("src/shift.cu", OVERRUN)]);
    let build_and_run = "nvcc src/shift.cu && ./a.out";
    exec_with(&folder, "--write-baseline known.json --report log.sarif --format sarif", build_and_run).said(1, &[]);
    let fingerprint = read_json(&folder, "known.json")["findings"][0]["fingerprint"].clone();
    let result = read_json(&folder, "log.sarif")["runs"][0]["results"][0].clone();
    assert_eq!(result["partialFingerprints"], json!({"gpumem/v1": fingerprint}));
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "src/shift.cu");

    exec_with(&folder, "--ignore out_of_bounds", "./a.out").said(0, &["no findings", "1 suppressed"]);
    assert_eq!(processes(&folder)[0]["suppressed"], 1);
    exec_with(&folder, "--ignore leak", "./a.out").said(1, &[]);
    exec_with(&folder, "--ignore out_of_bonds", "true").gave(2, &["no such kind", "out_of_bounds"]);
    exec_with(&folder, "--baseline missing.json", "true").gave(4, &["the baseline missing.json cannot be read"]);

    // The lines move, and the same mistake is made in a new place as well.
    let again = "__global__ void twin(int *a) {\n    a[threadIdx.x + 1] = 0;\n}\n";
    folder.write("src/shift.cu", format!("\n\n{OVERRUN}"));
    exec_with(&folder, "--baseline known.json", build_and_run).said(0, &["1 suppressed"]);
    folder.run("--predict --baseline known.json src/shift.cu").gave(0, &["no findings; 1 suppressed"]);
    folder.write(
        "src/shift.cu",
        format!("{again}{}", OVERRUN.replace("launch(to, from);", "launch(to, from); twin<<<1, 32>>>(to);")),
    );
    exec_with(&folder, "--baseline known.json", build_and_run).said(1, &["1 error", "1 suppressed"]);
    assert_eq!(findings(&folder), [found("out_of_bounds", 2)]);

    folder.write("src/shift.cu", OVERRUN.replace("    return a", "    // gpumem: ignore out_of_bounds\n    return a"));
    exec(&folder, build_and_run).said(0, &["1 suppressed"]);
    assert_eq!(folder.run("--predict --json src/shift.cu").json(0)["suppressed"], 1);
}

#[test]
fn run_takes_the_same_flags_and_points_to_exec_for_what_it_cannot_build() {
    let folder = Folder::with(&[
        ("shift.cu", OVERRUN),
        ("project/CMakeLists.txt", ""),
        ("project/k.cu", "__global__ void k() {}"),
    ]);
    let report = folder.run("--predict --json --write-baseline known.json shift.cu").json(1);
    assert_eq!(
        stack(&report["findings"][0]),
        ["next shift.cu:3", "shift shift.cu:6", "launch shift.cu:8", "main shift.cu:14"]
    );
    assert_eq!(column(&read_json(&folder, "known.json"), "findings", "file"), ["shift.cu"]);
    folder.run("--predict --ignore out_of_bounds shift.cu").gave(0, &["1 suppressed"]);
    assert!(folder.run("project").gave(4, &[]).out.contains("gpumem exec -- sh -c 'cmake"));
    folder.run("/bin/true").gave(4, &["is a built program", "gpumem exec -- /bin/true"]);
}

#[test]
fn advice_comes_on_request_and_never_for_the_toolkits_code() {
    let source = "#include <cub/block/block_load.cuh>
__global__ void strided(int *a) { a[32 * threadIdx.x] = 1; }
__global__ void blocked(int *a) {
    int own[32], sum = 0;
    cub::BlockLoad<int, 32, 32>().Load(a, own);
    for (int value : own) sum += value;
    a[1024 + threadIdx.x] = sum;
}
int main() {
    int *a;
    cudaMalloc(&a, 8192);
    cudaMemset(a, 0, 8192);
    strided<<<1, 32>>>(a);
    blocked<<<1, 32>>>(a);
    cudaFree(a);
}";
    let folder = Folder::with(&[("main.cu", source)]);
    assert!(!exec(&folder, "nvcc main.cu && ./a.out").said(0, &[]).err.contains("advice"));
    let ran = exec_with(&folder, "--advice", "./a.out").said(0, &["advice[traffic]", "main.cu:2"]);
    assert_eq!(ran.err.matches("advice[traffic]").count(), 1, "{}", ran.err);
}

#[test]
fn openmp_orders_threads_where_it_does_and_nowhere_else() {
    let source = r#"#include <cstdio>
#include <omp.h>
__global__ void store(int *p) { *p = 5; }
int main(int argc, char **) {
    int *p;
    cudaMallocManaged(&p, sizeof *p);
    for (int round = 0; round < 3; round++) {
#pragma omp parallel num_threads(2)
        {
            if (omp_get_thread_num() == 1) store<<<1, 1>>>(p);
#pragma omp barrier
            if (omp_get_thread_num() == 1 && argc == 1) cudaDeviceSynchronize();
#pragma omp barrier
            if (omp_get_thread_num() == 0) printf("%d\n", *p);
        }
    }
    cudaFree(p);
}"#;
    let folder = Folder::with(&[("main.cu", source)]);
    exec(&folder, "nvcc -Xcompiler -fopenmp main.cu && ./a.out").gave(0, &["5\n5\n5\n"]);
    exec(&folder, "./a.out hasty").said(1, &[]);
    assert_eq!(column(&processes(&folder)[0], "findings", "kind"), ["missing_sync"]);
}

#[test]
fn checked_and_unchecked_code_can_share_memory_and_load_each_other() {
    let library = "__global__ void fill(int *a) { a[threadIdx.x] = 1; }
extern \"C\" void work(int len) { int *a; cudaMalloc(&a, len * sizeof *a); fill<<<1, 8>>>(a); cudaFree(a); }";
    let loader = "#include <dlfcn.h>\n#include <stdlib.h>
int main(int argc, char **argv) { ((void (*)(int))dlsym(dlopen(\"./work.so\", RTLD_NOW), \"work\"))(atoi(argv[1])); }";
    let recycler = "#include <stdlib.h>\nchar *swap(char *old) { free(old); return calloc(1, 104); }";
    let user = "#include <stdlib.h>\nchar *swap(char *);
int main(int argc, char **argv) { char *p = swap(malloc(40)); p[50] = 1; free(p); p = malloc(4); if (argc > 1) p[4] = 1; free(p); }";
    let folder =
        Folder::with(&[("work.cu", library), ("loader.c", loader), ("recycler.c", recycler), ("user.c", user)]);
    let plain = "gcc loader.c -o loader -ldl && gcc -shared -fPIC recycler.c -o recycler.so";
    run(Command::new("sh").current_dir(folder.path("")).args(["-c", plain]), "").gave(0, &[]);

    exec(&folder, "nvcc -shared -Xcompiler -fPIC work.cu -o work.so && ./loader 8")
        .said(3, &["The program that loaded work.so"]);
    exec(&folder, "./loader 7").said(1, &["work.cu:1: error: out_of_bounds"]);
    exec(&folder, "gcc -O2 loader.c -o checked -ldl && ./checked 8").said(0, &["no findings in 1 process"]);
    exec(&folder, "gcc -O2 user.c ./recycler.so && ./a.out").said(0, &["no program that uses CUDA was run"]);
    exec(&folder, "./a.out overrun").said(1, &["user.c:3: error: out_of_bounds"]);
}

#[test]
fn only_what_checked_programs_call_is_exported() {
    use object::{Object, ObjectSymbol};
    let bytes = std::fs::read(command().get_program()).unwrap();
    let file = object::File::parse(bytes.as_slice()).unwrap();
    let exported = Vec::from_iter(file.dynamic_symbols().filter(|it| !it.is_undefined()).map(|it| it.name().unwrap()));
    let starts = ["cu", "__cuda", "__tsan_", "__asan_", "__ubsan_", "__wrap_", "gpumem_", "tmpfile", "libcudart.so."];
    let strays = Vec::from_iter(exported.iter().filter(|name| !starts.iter().any(|start| name.starts_with(start))));
    assert!(
        strays.is_empty() && exported.contains(&"cudaGraphCreate") && exported.contains(&"cudaMemcpy_ptds"),
        "{strays:?}"
    );
}
