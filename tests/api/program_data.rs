//! No byte is lost or changed on its way into a program or out of it, and none of the user's files is harmed.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::cli_programs::{Folder, start};
use crate::support::noise;
use crate::support::reports::column;

const DATA: &str = include_str!("../fixtures/data.cu");

/// Each would be changed or refused by something that took it for text.
const AWKWARD: [&[u8]; 5] = [b"\x80\xff", b"a\0b", b"\xef\xbb\xbfa\r\n\r", b"\xff\xfea\0", b""];

fn encoded(bytes: &[u8]) -> Value {
    json!({"base64": BASE64_STANDARD.encode(bytes)})
}

fn file(name: &str, bytes: &[u8]) -> Value {
    json!({"name": name, "bytes": bytes.len(), "base64": BASE64_STANDARD.encode(bytes)})
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn any_bytes_go_in_and_come_back_with_one_build() {
    let server = start();
    let large = noise(1, 20 << 20);
    for (index, bytes) in AWKWARD.into_iter().chain([&large[..]]).enumerate() {
        let files = json!({"in/a=1,b.bin": encoded(bytes), "changed": "old", "same": "kept"});
        let args = ["copy", "in/a=1,b.bin", "in/out", "-", "changed"];
        let report =
            server.post("/programs", json!({"source": DATA, "files": files, "stdin": encoded(bytes), "args": args}));
        let report = report.ok();
        assert!(report["written"] == json!([file("changed", bytes), file("in/out", bytes)]), "{index}");
        assert_eq!((&report["checked"], &report["compiler"]["cached"]), (&json!("all"), &json!(index > 0)));
    }

    let run = |stdin: Value, args: &[&str]| {
        server.post("/programs", json!({"source": DATA, "stdin": stdin, "args": args})).ok()
    };
    let text = run(json!("\u{feff}a\0\r\n"), &["copy", "-", "-"]);
    assert_eq!((&text["stdout"], text.get("stdout_base64")), (&json!("\u{feff}a\0\r\n"), None));
    let binary = run(json!({"base64": "gP\n8=\n"}), &["copy", "-", "-"]);
    assert_eq!([&binary["stdout"], &binary["stdout_base64"]], ["\u{fffd}\u{fffd}", "gP8="]);
    assert!(binary["notes"].to_string().contains("not UTF-8"), "{binary}");

    assert_eq!(run(Value::Null, &["odd"])["written"], json!([file("caf%E9", b""), file("locked", b"x")]));
    // They take no time to make, and no room, so only the last look at the folder sees them.
    let sparse = run(Value::Null, &["sparse"]);
    assert_eq!((&sparse["written"], &sparse["checked"]), (&json!([]), &json!("part")), "{sparse}");
    assert!(sparse["notes"].to_string().contains("none is given back"), "{sparse}");
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn the_command_passes_bytes_on_and_saves_what_is_written() {
    let (server, folder) = (start(), Folder::with(&[("a.cu", DATA)]));
    folder.run_on(&server, "a.cu -- count 1").gave(0, &[]);
    assert!(!folder.path("gpumem-out").exists(), "there was nothing to save");
    for (index, bytes) in AWKWARD.into_iter().enumerate() {
        folder.write("in.bin", bytes);
        let line = format!("a.cu --with in.bin --stdin in.bin --output-dir {index} -- copy in.bin one - two");
        folder.run_on(&server, &line).gave(0, &[&format!("saved: {index}/one")]);
        assert_eq!([folder.read(&format!("{index}/one")), folder.read(&format!("{index}/two"))], [bytes; 2]);
    }

    folder.write("mine.txt", "mine");
    folder.write("new.txt", "new");
    let change = "--with mine.txt --stdin new.txt -- copy - mine.txt";
    folder.run_on(&server, &format!("a.cu {change}")).gave(0, &["saved: gpumem-out/mine.txt (3 B)"]);
    folder.run_on(&server, &format!("a.cu --output-dir . {change}")).gave(0, &["saved as ./mine.1.txt"]);
    let texts = ["mine.txt", "mine.1.txt", "gpumem-out/mine.txt"].map(|name| folder.read(name));
    assert_eq!(texts, ["mine", "new", "new"].map(str::as_bytes));
    folder.run_on(&server, &format!("a.cu --json --output-dir new.txt {change}")).gave(4, &["cannot be saved"]);

    folder.write("b/a.cu", DATA);
    let list = folder.run_on(&server, &format!(". --json {change}")).json(0);
    assert_eq!(column(&list, "files", "result"), ["passed"; 2]);
    assert_eq!(["gpumem-out/a/mine.txt", "gpumem-out/b-a/mine.txt"].map(|name| folder.read(name)), [b"new"; 2]);

    folder.write("b/mine.txt", "other");
    let twins = format!("a.cu --with mine.txt --with {}", folder.path("b/mine.txt").display());
    folder.run_on(&server, &twins).gave(4, &["both be `mine.txt`"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn long_or_binary_output_is_saved_and_judged_whole() {
    let (server, folder) = (start(), Folder::with(&[("a.cu", DATA)]));
    let numbers = String::from_iter((0..300_000).map(|number| format!("{number}\n")));
    folder.write("right", &numbers);
    folder.write("wrong", numbers.replace("299999", "0"));
    folder.write("start", &numbers[..1 << 20]);
    let count = |expected: &str| folder.run_on(&server, &format!("a.cu --expect {expected} -- count 300000"));
    count("right").gave(0, &["output as expected", "saved: gpumem-out/stdout"]);
    assert!(folder.read("gpumem-out/stdout") == numbers.as_bytes());
    count("wrong").gave(1, &["line 300000 of the output differs"]);
    count("start").gave(1, &["differs"]);

    let mut picture = noise(2, 100_000);
    folder.write("in", &picture);
    let line = "a.cu --stdin in --expect right --output-dir raw -- copy - -";
    folder.write("right", &picture);
    folder.run_on(&server, line).gave(0, &["of binary data]", "output as expected"]);
    assert!(folder.read("raw/stdout") == picture);
    picture[70_000] ^= 1;
    folder.write("right", &picture);
    folder.run_on(&server, line).gave(1, &["differs at offset 70000"]);
}
