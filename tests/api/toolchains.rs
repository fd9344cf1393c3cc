//! Other machines' compilers, imitated by scripts around this machine's, and the fetching of a toolkit.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::cli::{Ran, run};
use crate::support::{Server, command, nvcc};

const PROGRAM: &str = r#"#include <cstdio>
#include <vector>
#ifndef COMPILER
#define COMPILER "the real one"
#endif
int main() { printf("built by %s\n", COMPILER); return cudaDeviceSynchronize(); }
"#;

/// A folder whose `bin` comes first on `PATH`. A build may read its `bin` and `include`.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, text)).unwrap();
        path
    }

    fn script(&self, name: &str, lines: &str) -> PathBuf {
        let path = self.write(name, &format!("#!/bin/sh\n{lines}\n"));
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    /// A g++ that claims `version` and defines `COMPILER` as that. `arguments` are the real one's, with `"$@"`.
    fn gcc(&self, name: &str, version: &str, arguments: &str) -> PathBuf {
        let claim = format!("case $1 in -dump*version) exec echo {version};; esac");
        self.script(name, &format!("{claim}\nexec /usr/bin/g++ '-DCOMPILER=\"{version}\"' {arguments}"))
    }

    /// A g++ that has `text` for `header`.
    fn gcc_with(&self, name: &str, version: &str, header: &str, text: &str) -> PathBuf {
        self.write(&format!("include/{version}/{header}"), text);
        self.gcc(name, version, &format!("\"$@\" -isystem {}/{version}", self.path("include").display()))
    }

    /// A g++ with which nvcc compiles nothing.
    fn broken_gcc(&self, name: &str, version: &str) -> PathBuf {
        self.gcc_with(name, version, "stdlib.h", "#include_next <stdlib.h>\nunknown_type x;\n")
    }

    fn command(&self) -> Command {
        let mut command = command();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display())).env_remove("NVCC_CCBIN");
        command.current_dir(&self.0).env("GPUMEM_NVCC", nvcc());
        command
    }

    fn run(&self, source: &str, flags: &[&str]) -> Ran {
        run(self.command().args(["run", "--predict"]).arg(self.write("a.cu", source)).args(flags), "")
    }
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn the_host_compiler_can_be_named() {
    let machine = Machine::new();
    machine.gcc("bin/g++-mine", "9.1", r#""$@""#);
    let other = machine.gcc("other/bin/g++", "9.2", r#""$@""#);
    machine.run(PROGRAM, &["--host-compiler", "g++-mine"]).gave(0, &["built by 9.1"]);
    machine.run(PROGRAM, &["--host-compiler", "other/bin/gcc"]).gave(0, &["built by 9.2"]);

    let server = Server::spawn(machine.command().arg("--allow-programs").env("GPUMEM_HOST_COMPILER", other));
    assert_eq!(server.send("POST", "/programs?predict=true", PROGRAM).ok()["stdout"], "built by 9.2\n");
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_host_compiler_that_is_not_gcc_is_refused() {
    let machine = Machine::new();
    machine.script("bin/clang++", "case $1 in --version) echo clang version 17.0.6;; *) echo 17.0.6;; esac");
    symlink(machine.gcc("bin/ccache", "12.1", r#""$@""#), machine.path("bin/g++")).unwrap();
    for (name, words) in [("/no/g++", "there is no g++ at /no/g++"), ("clang++", "is not g++"), ("g++", "ccache")] {
        machine.run(PROGRAM, &["--host-compiler", name]).gave(4, &["--host-compiler", words]);
    }
    machine.run(PROGRAM, &["--url", "http://127.0.0.1:1", "--host-compiler", "g++"]).gave(2, &["cannot change"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_default_compiler_that_is_too_new_is_not_even_tried() {
    let machine = Machine::new();
    machine.broken_gcc("bin/g++", "99.1");
    let ran = machine.run(PROGRAM, &[]).gave(0, &["built by the real one"]);
    assert!(!ran.out.contains("99.1"), "{}", ran.out);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_toolkit_laid_out_as_debians_gets_its_own_compiler() {
    let (machine, real) = (Machine::new(), Path::new(&nvcc()).canonicalize().unwrap());
    let own = machine.gcc("lib/toolkit/bin/g++", "9.3", r#""$@""#).with_file_name("nvcc");
    std::fs::copy(&real, &own).unwrap();
    symlink(real.with_file_name("ptxas"), own.with_file_name("ptxas")).unwrap();
    let profile = std::fs::read_to_string(real.with_file_name("nvcc.profile")).unwrap();
    let profile = profile.replace("$(_HERE_)", real.parent().unwrap().to_str().unwrap());
    symlink(machine.write("etc/nvcc.profile", &profile), own.with_file_name("nvcc.profile")).unwrap();
    machine.script("bin/nvcc", &format!("exec {} \"$@\"", own.display()));
    machine.run(PROGRAM, &["--nvcc", "bin/nvcc"]).gave(0, &["built by 9.3"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn another_compiler_takes_over_from_one_that_does_not_work() {
    let machine = Machine::new();
    machine.broken_gcc("bin/g++", "9.4");
    machine.run(PROGRAM, &[]).gave(0, &["built by the real one", "does not work with g++ 9.4"]);
    // The program's own mistake is then told, and not the first compiler's.
    let ran = machine.run("int main() { return mine; }", &[]);
    let said = ran.out + &ran.err;
    assert!(said.contains("\"mine\" is undefined") && !said.contains("unknown_type"), "{said}");
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn compilers_that_do_not_work_are_named_and_the_program_is_not() {
    let machine = Machine::new();
    let refused = |gcc: PathBuf, words: &[&str]| {
        let server = Server::spawn(machine.command().args(["--allow-programs", "--host-compiler"]).arg(&gcc));
        let reply = server.send("POST", "/programs?predict=true", PROGRAM);
        reply.problem(409, "unsupported", &["empty program", "nvcc 1", gcc.to_str().unwrap(), "--host-compiler"]);
        reply.problem(409, "unsupported", words);
        assert!(!reply.text().contains("main.cu"), "{}", reply.text());
    };
    let too_new = machine.broken_gcc("bin/g++-a", "99.1");
    refused(too_new, &["g++ 99.1", "stdlib.h(2): error: identifier", "unknown_type", "supports g++ up to 1"]);
    let incomplete = machine.gcc_with("bin/g++-b", "9.1", "vector", "#include <bits/gone.h>\n");
    refused(incomplete, &["standard headers", "bits/gone.h: No such file", "Reinstall"]);
    refused(machine.gcc("bin/g++-c", "9.2", r#""$@" -lgone"#), &["cannot find -lgone"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_program_that_breaks_a_system_header_is_still_at_fault() {
    let server = Server::with(&["--allow-programs", "--nvcc", &nvcc()]);
    let by_option = json!({"source": PROGRAM, "options": ["-Dpointer=3"]});
    let by_file = json!({"source": PROGRAM, "files": {"a/stdlib.h": "#include <gone>"}, "options": ["-Ia"]});
    for request in [by_option, by_file] {
        server.post("/programs", request).problem(422, "compile_error", &[]);
    }
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_glibc_that_has_some_of_cudas_functions_works() {
    let machine = Machine::new();
    let declared = ["rsqrt", "sinpi", "cospi"].map(|name| format!("__MATHCALL ({name},, (_Mdouble_ __x));\n"));
    let header = format!("#include_next <bits/mathcalls.h>\n{}", declared.concat());
    machine.gcc_with("bin/g++", "9.1", "bits/mathcalls.h", &header);
    let source = r#"#include <cmath>
        #include <cstdio>
        __global__ void k(float x) { printf("%g %g\n", rsqrtf(x), cospi(x * 1.0)); }
        int main() { k<<<1, 1>>>(4); cudaDeviceSynchronize(); printf("%g %g\n", rsqrt(16.0), sinpif(0.5f)); }"#;
    machine.run(source, &["--host-compiler", "g++"]).gave(0, &["0.5 1\n0.25 1\n"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_compiler_that_defaults_to_cpp20_works() {
    let machine = Machine::new();
    machine.gcc("bin/g++", "16.1", r#"-std=gnu++20 "$@""#);
    let source = "#include <cstdio>\n#include <vector>\nint main() { printf(\"%ld\\n\", __cplusplus); cudaFree(0); }";
    machine.run(source, &["--host-compiler", "g++"]).gave(0, &["201703"]);
    machine.run(source, &["--host-compiler", "g++", "--nvcc-option", "-std=c++20"]).gave(0, &["202002"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn curands_device_api_and_nvtx_ranges_work() {
    let source = r#"#include <cstdio>
        #include <curand_kernel.h>
        #include <nvtx3/nvToolsExt.h>
        #include <nvtx3/nvtx3.hpp>
        __global__ void count(int *hits) {
            curandState state;
            curand_init(1234, threadIdx.x, 0, &state);
            for (int i = 0; i < 500; i++) {
                float x = curand_uniform(&state), y = curand_uniform(&state);
                atomicAdd(hits, x * x + y * y <= 1);
            }
        }
        int main() {
            nvtx3::scoped_range whole{"main"};
            int *hits;
            cudaMallocManaged(&hits, sizeof *hits);
            *hits = 0;
            nvtxRangePushA("count");
            count<<<1, 32>>>(hits);
            cudaDeviceSynchronize();
            nvtxRangePop();
            printf("%f", 4.0 * *hits / (32 * 500));
            cudaFree(hits);
        }"#;
    let server = Server::with(&["--allow-programs", "--nvcc", &nvcc()]);
    let report = server.send("POST", "/programs?predict=true", source).ok();
    assert_eq!([&report["checked"], &report["findings"]], [&json!("all"), &json!([])], "{report}");
    let estimate: f64 = report["stdout"].as_str().unwrap().parse().unwrap();
    assert!((estimate - std::f64::consts::PI).abs() < 0.05, "{estimate}");
}

/// pip, as far as `--fetch-toolkit` uses it. It logs each pin, and fails if there is a file `offline`.
const PIP: &str = r#"root=$(dirname "$0")/..
[ "$3" = --version ] && exit
[ -e "$root/offline" ] && exit 1
while [ "$1" != --target ]; do shift; done
target=$2 && shift 2
for pin; do
    echo "$pin" >> "$root/fetched"
    mkdir -p "$target/$(echo "$pin" | sed 's/-/_/g; s/==/-/').dist-info" "$target/nvidia/cu13/include" "$target/nvidia/cu13/lib"
    touch "$target/nvidia/cu13/include/${pin%==*}.h"
    case $pin in nvidia-curand*) touch "$target/nvidia/cu13/lib/libcurand.so.10";; esac
    case $pin in nvidia-cublas*) touch "$target/nvidia/cu13/lib/libcublasLt.so.13";; esac
done"#;

#[test]
fn a_fetched_toolkit_gains_the_packages_that_it_lacks() {
    let machine = Machine::new();
    machine.script("bin/python3", PIP);
    let cached = |name: &str| format!("gpumem/cuda-13.0.88/{name}");
    let banner = "echo 'Cuda compilation tools, release 13.0, V13.0.88'";
    machine.script(&cached("nvidia/cu13/bin/nvcc"), banner);
    let kept = machine.write(&cached("nvidia/cu13/include/cuda.h"), "kept");
    let pins = include_str!("../../src/toolchain/program/toolkit-requirements.txt").lines();
    for pin in pins.filter(|pin| !pin.contains("curand") && !pin.contains("nvtx")) {
        machine.write(&cached(&format!("{}.dist-info/RECORD", pin.replace('-', "_").replace("==", "-"))), "");
    }
    let fetch = || {
        let mut command = machine.command();
        command.env_remove("GPUMEM_NVCC").env("XDG_CACHE_HOME", machine.path(""));
        run(command.args(["experiments", "--fetch-toolkit", "--nvrtc", "unused"]), "").gave(0, &["double-free"]).err
    };

    let offline = machine.write("offline", "");
    assert!(fetch().contains("Going on with the toolkit as it is"));
    std::fs::remove_file(offline).unwrap();
    assert!(fetch().contains("Fetching nvidia-curand"));
    assert!(!fetch().contains("Fetching"));

    assert_eq!(std::fs::read_to_string(machine.path("fetched")).unwrap().lines().count(), 2);
    assert_eq!(std::fs::read_to_string(kept).unwrap(), "kept");
    let has = |name: &str| machine.path(&cached(&format!("nvidia/cu13/{name}"))).exists();
    assert!(has("include/nvidia-curand.h") && has("include/nvidia-nvtx.h") && !has("lib/libcurand.so.10"));
    assert_eq!(std::fs::read_dir(machine.path("gpumem")).unwrap().count(), 1);

    // A toolkit of the machine's own comes first, and gets nothing added.
    if std::path::Path::new("/usr/local/cuda/bin/nvcc").exists() {
        return;
    }
    // A library's headers come only for code that includes one. This nvcc then builds nothing, which is no matter.
    let fetched_for = |source: &str, arguments: &[&str]| {
        machine.write("project/main.cu", source);
        let mut command = machine.command();
        command.env_remove("GPUMEM_NVCC").env("XDG_CACHE_HOME", machine.path("")).env("GPUMEM_FETCH_TOOLKIT", "1");
        run(command.current_dir(machine.path("project")).args(arguments), "");
        let pins = std::fs::read_to_string(machine.path("fetched")).unwrap();
        Vec::from_iter(pins.lines().skip(2).map(|pin| pin.split_once("==").unwrap().0.to_owned()))
    };
    let (by_exec, by_run) = (["exec", "--", "true"], ["run", "main.cu", "--nvrtc", "unused"]);
    assert_eq!(fetched_for("// #include <cublas_v2.h>\nint main() {}", &by_exec), [""; 0]);
    assert_eq!(fetched_for("#include <cublas_v2.h>\nint main() {}", &by_exec), ["nvidia-cublas"]);
    assert_eq!(fetched_for("#include <cufft.h>\nint main() {}", &by_run), ["nvidia-cublas", "nvidia-cufft"]);
    assert!(has("include/nvidia-cublas.h") && !has("lib/libcublasLt.so.13"));
}
