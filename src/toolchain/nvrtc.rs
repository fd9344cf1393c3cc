//! NVRTC 12 or 13, loaded at run time. cudarc's binding can be pointed at neither version 13 nor a path.
#![expect(unsafe_code, reason = "NVRTC is a C library")]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use libloading::{Library, Symbol};

use super::target::{self, Misfit, Target};
use super::{log, toolkit};

type Program = *mut c_void;
type Strings = *const *const c_char;

const USUAL_PLACES: [&str; 4] = [
    "libnvrtc.so.13",
    "libnvrtc.so.12",
    "/usr/local/cuda/lib64/libnvrtc.so.13",
    "/usr/local/cuda/lib64/libnvrtc.so.12",
];

pub struct Nvrtc {
    library: Library,
    /// NVRTC opens this by name as it compiles, when no file can be opened any more. Being loaded, it is found.
    _builtins: Library,
    version: (c_int, c_int),
    include_folders: Vec<PathBuf>,
    /// What it compiles can still be emulated.
    pub(super) why_not_loadable: Option<String>,
}

/// As much as there is. When only ptxas failed, that includes the PTX.
#[derive(Default)]
pub struct Output {
    /// Zero for success.
    pub status: c_int,
    pub log: String,
    pub ptx: String,
    pub cubin: Vec<u8>,
    pub lowered_names: Vec<String>,
}

impl Nvrtc {
    /// Of those that are found, the one that best suits `target`.
    pub fn load(path: Option<&Path>, target: Option<Target>) -> Result<Self, String> {
        let places: Vec<PathBuf> = match path {
            Some(folder) if folder.is_dir() => USUAL_PLACES[..2].iter().map(|name| folder.join(name)).collect(),
            Some(file) => vec![file.into()],
            None => {
                let from_pip = target::pip_toolkits().into_iter().map(|toolkit| toolkit.join("lib/libnvrtc.so.13"));
                USUAL_PLACES.iter().map(PathBuf::from).chain(from_pip).collect()
            }
        };
        let with_misfit = |nvrtc: Self| {
            let misfit = target.and_then(|target| target.misfit(nvrtc.version.0 as u32, &nvrtc.architectures()));
            (nvrtc, misfit)
        };
        let found = places.iter().filter_map(|place| Self::load_from(place)).map(with_misfit);
        let (nvrtc, misfit) = target::choose(found).ok_or_else(|| {
            format!(
                "NVRTC, the run-time compiler, was not found (tried {places:?}); pass --fetch-toolkit, or install the CUDA toolkit, or run \
                 `pip install nvidia-cuda-nvrtc-cu12` and pass its lib folder as --nvrtc, or build the image with --target nvrtc"
            )
        })?;
        let Some((target, misfit)) = target.zip(misfit) else { return Ok(nvrtc) };
        let why = target.explain(misfit, &nvrtc.name(), "--nvrtc");
        if misfit == Misfit::DriverTooOld { Ok(Self { why_not_loadable: Some(why), ..nvrtc }) } else { Err(why) }
    }

    /// As in 90, for `sm_90`.
    fn architectures(&self) -> Vec<u32> {
        let mut count = 0;
        // SAFETY: the signatures are those of nvrtc.h, and the list has the length that NVRTC asks for.
        unsafe {
            self.function::<unsafe extern "C" fn(*mut u32) -> c_int>("nvrtcGetNumSupportedArchs")(&mut count);
            let mut all = vec![0; count as usize];
            self.function::<unsafe extern "C" fn(*mut u32) -> c_int>("nvrtcGetSupportedArchs")(all.as_mut_ptr());
            all
        }
    }

    fn load_from(place: &Path) -> Option<Self> {
        let mut version = (0, 0);
        // SAFETY: the operator names NVIDIA's library, and the signature is that of nvrtc.h.
        unsafe {
            let library = Library::new(place).ok()?;
            let get_version =
                *library.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion").ok()?;
            get_version(&mut version.0, &mut version.1);
            let folder = file_of(get_version as *const c_void).and_then(|file| Some(file.parent()?.to_owned()));
            let include_folders = toolkit::include_folders(&folder.unwrap_or_else(|| "/".into()));
            let builtins =
                Library::new(place.with_file_name(format!("libnvrtc-builtins.so.{}.{}", version.0, version.1))).ok()?;
            (version.0 >= 12).then_some(Self {
                library,
                _builtins: builtins,
                version,
                include_folders,
                why_not_loadable: None,
            })
        }
    }

    /// The toolkit's headers, which are all that a compile needs to read.
    pub fn include_folders(&self) -> &[PathBuf] {
        &self.include_folders
    }

    pub fn name(&self) -> String {
        format!("NVRTC {}.{}", self.version.0, self.version.1)
    }

    /// The program is not destroyed, since the process ends with its job.
    pub(super) fn run(&self, text: &str, headers: &[(&str, &str)], names: &[String], options: &[String]) -> Output {
        let (text, file_name) = (c_string(text), c_string("prelude.cu"));
        let header_names = CStrings::new(headers.iter().map(|header| header.0));
        let header_texts = CStrings::new(headers.iter().map(|header| header.1));
        let (names, options) =
            (CStrings::new(names.iter().map(String::as_str)), CStrings::new(options.iter().map(String::as_str)));
        let mut program = std::ptr::null_mut();
        // SAFETY: the signatures are those of nvrtc.h, and every string outlives the calls.
        unsafe {
            let create = self.function::<unsafe extern "C" fn(
                *mut Program,
                *const c_char,
                *const c_char,
                c_int,
                Strings,
                Strings,
            ) -> c_int>("nvrtcCreateProgram");
            let status = create(
                &mut program,
                text.as_ptr(),
                file_name.as_ptr(),
                headers.len() as c_int,
                header_texts.pointers.as_ptr(),
                header_names.pointers.as_ptr(),
            );
            if status != 0 {
                return Output { status, ..Output::default() };
            }
            for &name in &names.pointers {
                self.function::<unsafe extern "C" fn(Program, *const c_char) -> c_int>("nvrtcAddNameExpression")(
                    program, name,
                );
            }
            let compile =
                self.function::<unsafe extern "C" fn(Program, c_int, Strings) -> c_int>("nvrtcCompileProgram");
            let status = compile(program, options.pointers.len() as c_int, options.pointers.as_ptr());
            let as_text = |what| String::from_utf8_lossy(&self.fetch(program, what)).trim_end_matches('\0').to_owned();
            let log = log::mark_headers(as_text("ProgramLog"), &self.include_folders);
            if status != 0 {
                return Output { status, log, ptx: as_text("PTX"), ..Output::default() };
            }
            let lower = self.function::<unsafe extern "C" fn(Program, *const c_char, *mut *const c_char) -> c_int>(
                "nvrtcGetLoweredName",
            );
            let lowered_names = names.pointers.iter().map(|&name| {
                let mut lowered = c"".as_ptr();
                lower(program, name, &mut lowered);
                CStr::from_ptr(lowered).to_string_lossy().into_owned()
            });
            Output {
                status,
                log,
                ptx: as_text("PTX"),
                cubin: self.fetch(program, "CUBIN"),
                lowered_names: lowered_names.collect(),
            }
        }
    }

    unsafe fn fetch(&self, program: Program, what: &str) -> Vec<u8> {
        let mut size = 0;
        // SAFETY: the caller passes a live program. The buffer has the size that NVRTC asks for.
        unsafe {
            self.function::<unsafe extern "C" fn(Program, *mut usize) -> c_int>(&format!("nvrtcGet{what}Size"))(
                program, &mut size,
            );
            let mut bytes = vec![0; size];
            if size > 0 {
                self.function::<unsafe extern "C" fn(Program, *mut u8) -> c_int>(&format!("nvrtcGet{what}"))(
                    program,
                    bytes.as_mut_ptr(),
                );
            }
            bytes
        }
    }

    unsafe fn function<T>(&self, name: &str) -> Symbol<'_, T> {
        // SAFETY: the caller gives the function's true type.
        unsafe { self.library.get(name) }.expect("every NVRTC since 12.0 has this function")
    }
}

/// The library that holds `address`. Only the loader knows where it found one that was asked for by name.
fn file_of(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: all zeros is a valid `Dl_info`, and on success its name is a string that the loader keeps.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?
    };
    Path::new(name.to_str().ok()?).canonicalize().ok()
}

struct CStrings {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStrings {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let strings: Vec<CString> = texts.map(c_string).collect();
        Self { pointers: strings.iter().map(|string| string.as_ptr()).collect(), _strings: strings }
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}
