//! What an ordinary program needs works in the sandbox, what does not is said, and none runs as root.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use rustix::thread::{CapabilitySet, capabilities, remove_capability_from_bounding_set};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::json;

use crate::cli_programs::{Folder, start};
use crate::support::reports::column;
use crate::support::{Server, command, eventually, is_running, kill, nvcc};

const SANDBOXED: &str = include_str!("../fixtures/sandboxed.cu");

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn what_ordinary_programs_and_their_libraries_do_is_no_refusal() {
    // Only the server's user may enter it, and the loader looks there first.
    let private = Folder::with(&[("lib/kept", ""), ("tmp/kept", "")]);
    std::fs::set_permissions(private.path(""), PermissionsExt::from_mode(0o700)).unwrap();
    let inherited = std::env::var("LD_LIBRARY_PATH").map(|path| format!(":{path}")).unwrap_or_default();
    let library_path = format!("{}{inherited}", private.path("lib").display());
    for (name, value) in [("LD_LIBRARY_PATH", library_path.into()), ("TMPDIR", private.path("tmp"))] {
        let server = Server::spawn(command().args(["--allow-programs", "--nvcc", &nvcc()]).env(name, value));
        let run = |what: &str| {
            let report = server.post("/programs", json!({"source": SANDBOXED, "args": [what], "stdin": "typed"})).ok();
            let fields = ["exit_code", "checked", "refused"].map(|field| &report[field]);
            assert_eq!(json!(fields), json!([0, "all", []]), "{name}: {report}");
            report
        };
        run("libraries");
        let report = run("files");
        assert_eq!([&report["stdout"], &report["stderr"]], ["typed", "aside"]);
        assert_eq!(column(&report, "written", "name"), ["empty/", "results/deep/a.txt"]);
    }
    assert_eq!(private.path("tmp").read_dir().unwrap().count(), 1);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_refusal_or_a_lost_report_is_inconclusive() {
    let (server, folder) = (start(), Folder::with(&[("a.cu", SANDBOXED), ("outside", "text")]));
    let run = |line: &str| folder.run_on(&server, &format!("a.cu {line}"));
    let [outside, new] = ["outside", "new"].map(|name| folder.path(name).display().to_string());
    for (args, refused) in [
        ("write ../result.txt", "open `../result.txt`"),
        ("read ../data/in.txt", "open `../data/in.txt`"),
        (&format!("read {outside}"), &format!("open `{outside}`")),
        (&format!("read-blindly {outside}"), &format!("open `{outside}`")),
        (&format!("make {new}"), &format!("make the folder `{new}`")),
        ("system", "start another process"),
        ("popen", "start another process"),
        ("shrug", "start another process"),
        ("socket", "use a socket"),
    ] {
        run(&format!("-- {args}"))
            .gave(3, &[&format!("The sandbox did not let the program {refused}"), "--no-sandbox"]);
    }
    run("--expect outside -- system").gave(3, &["output not judged"]);
    run("-- read missing").gave(1, &["exit code 1"]);

    run("-- close").gave(1, &["error[out_of_bounds]"]);
    run("-- quit 0").gave(3, &["last report", "only partly checked"]);
    run("--expect outside -- quit 0").gave(1, &["output differs"]);
    run("-- quit 2").gave(1, &["exit code 2"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn with_no_landlock_the_refusal_names_the_way_to_do_without() {
    let folder = Folder::with(&[("a.cu", SANDBOXED)]);
    let as_on_an_old_kernel = || {
        let calls = BTreeMap::from([(libc::SYS_landlock_create_ruleset, Vec::new())]);
        let (missing, processor) = (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH.try_into());
        let filter = SeccompFilter::new(calls, SeccompAction::Allow, missing, processor.unwrap()).unwrap();
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        folder.run("a.cu -- system").gave(4, &["Landlock", "--no-sandbox"]);
        folder.run("a.cu --no-sandbox -- system").gave(0, &["no findings"]);
        folder.run("a.cu --no-sandbox --predict -- child").gave(3, &["forked"]);
    };
    std::thread::scope(|scope| scope.spawn(as_on_an_old_kernel).join().unwrap());
    folder.run_on(&Server::start(), "a.cu --no-sandbox").gave(2, &["--no-sandbox cannot change the server"]);
    assert_eq!(command().args(["serve", "--no-sandbox"]).output().unwrap().status.code(), Some(2));
}

fn status_of(pid: u32, field: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().nth(1)?.into())
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn neither_a_build_nor_a_program_has_roots_rights() {
    let all = CapabilitySet::SETUID | CapabilitySet::SETPCAP;
    if !rustix::process::geteuid().is_root() || !capabilities(None).unwrap().effective.contains(all) {
        return eprintln!("skipped: it needs to be run by root");
    }
    // As on a host, and as in a container that allows no change of user.
    for (lacked, user) in [(None, "65534"), (Some(CapabilitySet::SETUID), "0")] {
        let check = || {
            lacked.into_iter().try_for_each(remove_capability_from_bounding_set).unwrap();
            let scratch =
                tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir_in("/tmp").unwrap();
            let server =
                Server::spawn(command().args(["--allow-programs", "--nvcc", &nvcc()]).env("TMPDIR", scratch.path()));
            let program = |what: &str| json!({"source": SANDBOXED, "args": [what]});
            std::thread::scope(|scope| {
                let reply = scope.spawn(|| server.post("/programs", program("who")).ok());
                eventually("a compiler runs, with no more than the right to reach its toolkit", || {
                    let is_lowered = |pid| {
                        status_of(pid, "Uid").as_deref() == Some(user)
                            && status_of(pid, "CapEff").as_deref() == Some("0000000000000002")
                    };
                    server.children().into_iter().flat_map(crate::support::children_of).any(is_lowered)
                });
                assert_eq!(reply.join().unwrap()["stdout"], format!("{user} {user}"));
            });

            let body = program("sleep").to_string();
            let mut socket =
                server.begin("POST /programs?predict=true", &format!("content-length: {}\r\n", body.len()));
            std::io::Write::write_all(&mut socket, body.as_bytes()).unwrap();
            let is_asleep = |folder: std::fs::DirEntry| folder.path().join("run/files/asleep").exists();
            eventually("the program sleeps", || scratch.path().read_dir().unwrap().flatten().any(is_asleep));
            let is_checker = |pid: &u32| {
                std::fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains("checker"))
            };
            let pid = server.children().into_iter().find(is_checker).unwrap();
            assert_eq!(status_of(pid, "CapPrm").unwrap(), "0000000000000000");
            kill(server.pid());
            eventually("it dies with its server", || !is_running(pid));
        };
        std::thread::scope(|scope| scope.spawn(check).join().unwrap());
    }
}
