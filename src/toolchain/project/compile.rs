//! Stands in for `cc1` and `cc1plus`, which turn one file into assembly: adds the hooks, and for a file of CUDA its PTX.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::SystemTime;

use crate::toolchain::fatbin::DeviceImages;
use crate::toolchain::program::{architectures_in, instrument};

/// These would clash with the hooks, or hide the sources, or put off the making of code until the link.
const DROPPED: [&str; 6] =
    ["-fsanitize", "-flto", "-gsplit-dwarf", "-gz", "-fdebug-prefix-map", "-fdebug-types-section"];

/// How nvcc ends the name of the host's part of a file.
const HOST_PART: &str = ".cudafe1.cpp";

pub fn run(compiler: &Path, mut arguments: Vec<OsString>) -> io::Result<ExitStatus> {
    arguments.retain(|argument| !DROPPED.iter().any(|start| argument.as_encoded_bytes().starts_with(start.as_bytes())));
    for argument in &mut arguments {
        if let Some(map) = argument.to_str().and_then(|it| it.strip_prefix("-ffile-prefix-map")) {
            *argument = format!("-fmacro-prefix-map{map}").into();
        }
    }
    // The preprocessor needs the options too: headers choose by `__OPTIMIZE__`.
    let only_preprocesses = arguments.iter().any(|argument| argument == "-E");
    let options = instrument::options(major_version(compiler));
    arguments.extend(
        options.filter(|it| !only_preprocesses || it.starts_with("-O") || it.starts_with("-U")).map(Into::into),
    );
    let output = arguments.iter().rposition(|argument| argument == "-o").map(|at| at + 1);
    let Some(output) = output.filter(|&at| at < arguments.len() && !only_preprocesses) else {
        return compile(compiler, &arguments);
    };

    let scratch = tempfile::NamedTempFile::new()?;
    let destination = std::mem::replace(&mut arguments[output], scratch.path().into());
    let status = compile(compiler, &arguments)?;
    if !status.success() {
        return Ok(status);
    }
    // Each byte as one character, since inline assembly and file names need not be UTF-8.
    let mut assembly = instrument::trim_hooks(&encoding_rs::mem::decode_latin1(&std::fs::read(&scratch)?));
    let host_part =
        arguments.iter().filter_map(|it| it.to_str()).find(|it| it.ends_with(HOST_PART) && Path::new(it).exists());
    if let Some(images) = host_part.map(|path| images_beside(path.as_ref())).transpose()?.flatten() {
        assembly = with_images(&assembly, &images);
    }
    let assembly = encoding_rs::mem::encode_latin1_lossy(&assembly);
    if destination == "-" {
        io::stdout().write_all(&assembly)?
    } else {
        std::fs::write(destination, assembly)?
    }
    Ok(status)
}

/// Its folder is named for its version.
fn major_version(compiler: &Path) -> u32 {
    let folder = compiler.parent().and_then(|folder| folder.file_name()?.to_str());
    folder.and_then(|version| version.split(['.', '-']).next()?.parse().ok()).unwrap_or(0)
}

fn compile(compiler: &Path, arguments: &[OsString]) -> io::Result<ExitStatus> {
    let mut command = Command::new(compiler);
    let ran =
        command.args(arguments).stdin(Stdio::inherit()).stdout(Stdio::inherit()).stderr(Stdio::piped()).output()?;
    for line in ran.stderr.split_inclusive(|&byte| byte == b'\n').filter(|line| !instrument::is_notice(line)) {
        io::stderr().write_all(line)?;
    }
    Ok(ran.status)
}

/// One of nvcc's own files, named as in `tmpxft_PROCESS-7_add.compute_80.ptx`, or with `--keep` just `add.compute_80.ptx`.
struct Intermediate {
    path: PathBuf,
    /// The process and the source's stem, which two sources of one command may share.
    source: (String, String),
    /// It counts up within the process. A source's PTX follows its host part at once.
    number: Option<u32>,
}

impl Intermediate {
    fn new(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let temporary = name.split_once('-').filter(|(process, _)| process.starts_with("tmpxft_"));
        let (process, (number, name)) =
            temporary.and_then(|(process, rest)| Some((process, rest.split_once('_')?))).unwrap_or(("", ("", name)));
        let is_suffix = |part: &&str| ["cudafe1", "compute_", "sm_"].iter().any(|start| part.starts_with(start));
        let stem = Vec::from_iter(name.rsplit('.').skip(1).skip_while(is_suffix)).join(".");
        Some(Self { source: (process.into(), stem), number: number.parse().ok(), path })
    }

    fn architecture(&self) -> Option<u32> {
        architectures_in(&self.path.file_name()?.to_string_lossy()).next()
    }

    fn age(&self) -> Reverse<Option<SystemTime>> {
        Reverse(self.path.metadata().and_then(|it| it.modified()).ok())
    }
}

/// nvcc's files so far are still there, with PTX for each architecture even if it embeds none. The oldest is taken.
fn images_beside(host_part: &Path) -> io::Result<Option<DeviceImages>> {
    let Some(own) = Intermediate::new(host_part.into()) else { return Ok(None) };
    let folder = host_part.parent().filter(|it| *it != Path::new("")).unwrap_or(".".as_ref());
    let siblings = std::fs::read_dir(folder)?.flatten().filter_map(|entry| Intermediate::new(entry.path()));
    let siblings = Vec::from_iter(siblings.filter(|it| it.source == own.source && it.number >= own.number));
    let of_kind =
        |kind: &'static str| siblings.iter().filter(move |it| it.path.extension().is_some_and(|it| it == kind));
    // Kept files have no numbers, and may be left from earlier builds.
    let ptx = of_kind("ptx").min_by_key(|it| (it.number.map(|number| (it.architecture(), number)), it.age()));
    let Some(ptx) = ptx else { return Ok(None) };
    let machine_code = of_kind("cubin").min_by_key(|it| (it.number.and(it.architecture()), it.age()));
    let machine_code = machine_code.map(|it| std::fs::read(&it.path)).transpose()?;
    Ok(Some(DeviceImages::new(&String::from_utf8_lossy(&std::fs::read(&ptx.path)?), machine_code)))
}

/// Has the file register these in place of nvcc's own fat binary, which stays where it is for nvlink.
fn with_images(assembly: &str, images: &DeviceImages) -> String {
    let mut assembly = assembly.replacen("\t.quad\tfatbinData\n", "\t.quad\t.Lgpumem_images\n", 1);
    assembly += "\t.section\t.rodata\n\t.balign 8\n.Lgpumem_images:\n";
    for word in images.to_fat_binary().as_chunks().0 {
        let _ = writeln!(assembly, "\t.quad {:#x}", u64::from_le_bytes(*word));
    }
    assembly
}
