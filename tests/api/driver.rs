//! The driver API that `gpumem exec` gives programs in the place of NVIDIA's.
#![cfg(has_nvcc)]

use std::process::Command;

use include_dir::{Dir, include_dir};

use crate::cli::run;
use crate::cli_programs::Folder;
use crate::support::binary;
use crate::support::exec::{build_plainly, exec, exec_with, findings, found, processes};

static PROJECT: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/projects/driver");

fn text(name: &str) -> &'static str {
    PROJECT.get_file(name).unwrap().contents_utf8().unwrap()
}

fn built(targets: &str) -> Folder {
    let folder = Folder::with(&[]);
    PROJECT.extract(folder.path("")).unwrap();
    exec(&folder, &format!("make -j2 kernels.ptx {targets}")).gave(0, &[]);
    folder
}

#[test]
fn calls_give_what_they_gave_on_an_h100() {
    let folder = built("calls kernels.fatbin");
    assert_eq!(
        exec_with(&folder, "--ignore invalid_launch", "./calls").said(0, &["1 suppressed"]).out,
        text("calls.h100.txt")
    );
}

#[test]
fn arrays_textures_and_graphs_give_what_they_gave_on_an_h100() {
    let folder = built("arrays graphs");
    let ignored = "--ignore out_of_bounds --ignore invalid_argument --ignore invalid_launch --ignore type_mismatch";
    for name in ["arrays", "graphs"] {
        assert_eq!(
            exec_with(&folder, ignored, &format!("./{name}")).said(0, &[]).out,
            text(&format!("{name}.h100.txt"))
        );
    }
}

#[test]
fn mistakes_are_found_at_their_lines_and_told_in_the_drivers_words() {
    let folder = built("mistakes");
    exec(&folder, "./mistakes none").said(0, &["no findings"]).gave(0, &["8\n"]);
    let places = ["mistakes.cpp:20: error: out_of_bounds", "kernels.cu:5", "launched here"];
    exec(&folder, "./mistakes out_of_bounds").said(1, &places);
    for (kind, words) in [
        ("missing_sync", "cuCtxSynchronize"),
        ("double_free", "cuMemFree"),
        ("host_access_to_device_memory", "`out`"),
        ("use_after_free", "`texels`"),
        ("uninitialized_read", "CU_GRAPH_COND_ASSIGN_DEFAULT"),
        ("invalid_argument", "CUDA_ERROR_INVALID_CONTEXT"),
    ] {
        let line = text("mistakes.cpp").lines().position(|line| line.ends_with(kind)).unwrap() + 1;
        let ran = exec(&folder, &format!("./mistakes {kind}"));
        assert_eq!(findings(&folder), [found(kind, line as u64)], "{}", ran.err);
        assert!(ran.err.contains(words) && !ran.err.contains("cudaDevice"), "{}", ran.err);
    }
}

#[test]
fn what_cannot_be_checked_never_passes() {
    let folder = built("mistakes");
    exec(&folder, "nvcc -cubin kernels.cu -o kernels.ptx && ./mistakes none || true").said(3, &["it loads a cubin"]);

    // A program that falls back on the CPU when CUDA fails would otherwise pass.
    folder.write("static.cu", "int main() { int count; cudaGetDeviceCount(&count); }");
    build_plainly(&folder, "static.cu -o static");
    exec(&folder, "./static || true").said(3, &["NVIDIA's own runtime inside it", "Rebuild it from clean"]);
}

#[test]
fn a_cubin_that_nvrtc_has_just_made_is_checked_by_its_ptx() {
    let source = r#"#include <cuda.h>
#include <nvrtc.h>
#include <vector>
int main() {
    nvrtcProgram program;
    nvrtcCreateProgram(&program, "extern \"C\" __global__ void fill(int *a) { a[threadIdx.x] = 1; }", "fill.cu", 0, 0, 0);
    const char *option = "-arch=sm_75";
    size_t bytes;
    nvrtcCompileProgram(program, 1, &option);
    nvrtcGetCUBINSize(program, &bytes);
    std::vector<char> cubin(bytes);
    nvrtcGetCUBIN(program, cubin.data());
    CUcontext context;
    CUmodule module;
    CUfunction fill;
    CUdeviceptr a;
    void *arguments[] = {&a};
    cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context), cuMemAlloc(&a, 28);
    cuModuleLoadData(&module, cubin.data()), cuModuleGetFunction(&fill, module, "fill");
    cuLaunchKernel(fill, 1, 1, 1, 8, 1, 1, 0, 0, arguments, nullptr);
    cuMemFree(a);
}"#;
    let folder = Folder::with(&[("main.cpp", source)]);
    exec(&folder, "nvcc main.cpp -lcuda -lnvrtc && ./a.out").said(1, &["fill: error: out_of_bounds"]);
}

#[test]
fn a_single_program_can_use_it_too() {
    let source = "#include <cuda.h>\nint main() {\n    CUdeviceptr a;\n    cudaFree(0);\n    cuMemAlloc(&a, 4);\n    \
                  cuMemFree(a);\n    cuMemFree(a);\n}\n";
    let report = Folder::with(&[("main.cu", source)]).run("--predict --json main.cu").json(1);
    assert_eq!((&report["findings"][0]["kind"], &report["findings"][0]["line"]), (&"double_free".into(), &7.into()));
}

#[test]
fn the_driver_can_read_and_change_the_nodes_that_the_runtime_captured() {
    let source = r#"#include <cuda.h>
#include <cstdio>
__global__ void fill(int *values, int value) { values[threadIdx.x] = value; }
int main() {
    int *device, *pinned, other = 7;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaMalloc(&device, 8), cudaMallocHost(&pinned, 8), pinned[1] = 1;
    cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
    fill<<<1, 2, 0, cudaStreamPerThread>>>(device, 5);
    cudaMemcpyAsync(pinned, device, 8, cudaMemcpyDeviceToHost, cudaStreamPerThread);
    cudaStreamEndCapture(cudaStreamPerThread, &graph);
    CUgraphNode nodes[2];
    size_t count = 2;
    CUDA_KERNEL_NODE_PARAMS kernel;
    CUDA_MEMCPY3D copy;
    void *arguments[] = {&device, &other};
    cuGraphGetNodes(graph, nodes, &count);
    cuGraphKernelNodeGetParams(nodes[0], &kernel), cuGraphMemcpyNodeGetParams(nodes[1], &copy);
    kernel.kernelParams = arguments, copy.WidthInBytes /= 2;
    cuGraphKernelNodeSetParams(nodes[0], &kernel), cuGraphMemcpyNodeSetParams(nodes[1], &copy);
    cudaGraphInstantiate(&exec, graph, 0), cudaGraphLaunch(exec, 0), cudaDeviceSynchronize();
    printf("%d %d", pinned[0], pinned[1]);
    cudaFree(device), cudaFreeHost(pinned);
}"#;
    let folder = Folder::with(&[("main.cu", source)]);
    assert_eq!(exec(&folder, "nvcc main.cu -lcuda && ./a.out").said(0, &["no findings"]).out, "7 1");
}

#[test]
fn every_name_of_the_libraries_leads_here_though_nvidias_are_installed() {
    let source = r#"#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **names) {
    while (--count) printf("%d", dlsym(dlopen(names[count], RTLD_LAZY), "installed") != 0);
}"#;
    let folder = Folder::with(&[("main.c", source), ("installed.c", "int installed;")]);
    let script = "gcc main.c -ldl && for name; do gcc -shared -fPIC installed.c -o $name; done \
                  && export LD_LIBRARY_PATH=$PWD XDG_CACHE_HOME=$PWD && ./a.out $@ && $0 exec -- ./a.out $@";
    let mut shell = Command::new("sh");
    shell.current_dir(folder.path("")).args(["-c", script]).arg(binary());
    run(shell.args(["libcuda.so", "libcuda.so.1", "libcudart.so", "libcudart.so.13"]), "").gave(0, &["11110000"]);
}

#[test]
fn only_those_who_name_the_cuda_back_end_get_it_on_this_driver() {
    let (folder, gpumem) = (Folder::with(&[]), binary().display().to_string());
    let ran = exec(&folder, &format!("GPUMEM_BACKEND=auto {gpumem} run --json managed-is-a-new-allocation"));
    assert!(ran.out.contains("\"predicted\"") && !ran.out.contains("\"observed\""), "{}", ran.out);
    assert!(processes(&folder).is_empty());
}

#[test]
#[ignore = "takes a minute; .ci/run runs it"]
fn the_cuda_back_end_passes_the_buffer_and_kernel_tests_on_it() {
    let (folder, suite) = (Folder::with(&[]), std::env::current_exe().unwrap());
    // It is only partly checked, since gpumem itself is built with no hooks.
    exec(&folder, &format!("GPUMEM_TEST_BACKEND=cuda {} buffers:: kernels::", suite.display()))
        .gave(3, &["test result: ok", "kernels::scale_covers_more_than_one_block ... ok"]);
    assert_eq!(findings(&folder), []);
}
